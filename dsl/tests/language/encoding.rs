//! Tests the identifiers that stored runs depend on, and the checked constructors that decode them.
//!
//! The expected hashes up to opcode 52 are those that release 0.1.0 prints. None may ever change.

use crate::helpers::{compute_hash, parse_body, parse_with_states};
use optforge_dsl::{Arg, Expr, Func, Mutation, Statement, Var, build_program, builtin};

/// Each function's opcode, a call of it, and the hash of `x = CALL; update = x * g + x * w`. The
/// order of the commutative operands in that program also depends on the opcode.
#[rustfmt::skip]
const FUNCTION_HASHES: &[(u8, &str, &str)] = &[
    (0, "add(w, g)", "c5911429d58593403677b92f13c81752"),
    (1, "subtract(w, g)", "cb15180dac24fbe843436b8fe82bb4ea"),
    (2, "multiply(w, g)", "0d49ee2ab22d153d35e54a328d92eea8"),
    (3, "divide(w, g)", "99a16df6b8f61f652cdefce803d8786b"),
    (4, "power(w, g)", "99011c12e65ac5b39cf885b28dd84a7c"),
    (5, "maximum(w, g)", "9e5cd0f97e3307347ed6c115ad1d5ada"),
    (6, "minimum(w, g)", "8a767e2bf70d492787a575fbeafd2182"),
    (7, "abs(w)", "d9ac70359f5869d108adae8f75c08895"),
    (8, "negative(w)", "fa1da7ce2ca2cc9359da7d6e7ff93b38"),
    (9, "sign(w)", "bdfdda7a88195b5505501607da3bac43"),
    (10, "square(w)", "b4a82d4d97b819155a2bd96d4e8526fc"),
    (11, "cube(w)", "e2e319d14b47d07839f2f7f40e234410"),
    (12, "sqrt(w)", "0d403adc26b6b24b5858703dd07e5249"),
    (13, "cbrt(w)", "3f4dda4354301f4c95b786e0c94cf90e"),
    (14, "reciprocal(w)", "1e94e3985edcca558ba303184c7872d3"),
    (15, "cos(w)", "5bc4ba18a085cafa0ced41523f3812ee"),
    (16, "sin(w)", "7f536a957763fab668e1bf653f6ba02a"),
    (17, "tan(w)", "9a17bf8a2d75327fee51657ec904ab66"),
    (18, "arcsin(w)", "1d04142f1363ef4c06d59a06a41df48d"),
    (19, "arccos(w)", "dc465183443a2f91b71ff9c74126adb4"),
    (20, "arctan(w)", "c7a267bd1af016a941c77b4d55f9d890"),
    (21, "sinh(w)", "f192e775d6a8d0b3a868dba78b6161cf"),
    (22, "cosh(w)", "da575aecccf1f543cffc5ea80b3d17af"),
    (23, "tanh(w)", "7137c372fcc4d235f6e0cea6634760f7"),
    (24, "arcsinh(w)", "22bbe2e5e739a2895df56eed6f42d838"),
    (25, "arccosh(w)", "2e0823738930849c6939c0f0c23a3fb8"),
    (26, "arctanh(w)", "ee42e173eabf6caaf242862f7de20a3f"),
    (27, "exp(w)", "5f19ee1ba12006d43d9dae369fdf87da"),
    (28, "exp2(w)", "3a3129eb107a1669ec59f2a0c82ece2c"),
    (29, "exp10(w)", "120d2c6141c71bf96e00be22e1fbbf86"),
    (30, "expm1(w)", "89a313873f0d4cb3d9c44dc85dcb9fbb"),
    (31, "log(w)", "06fcf51f8f2006a8195f3420e4da8c4f"),
    (32, "log2(w)", "6ce3362b70683ce35ae9db7cb7eb8238"),
    (33, "log10(w)", "b7677f67c256b917465ae66579d94a71"),
    (34, "log1p(w)", "b5a795c0168e167378c7968b71d35629"),
    (35, "interpolate(w, g, lr)", "4567e75abaecd3da15bb60e0ef27747a"),
    (36, "norm(w)", "496179500396fb8d8bde3106bda36382"),
    (37, "global_norm(w)", "3d4a6ff3dcbe66bb990c70cb7d8cdb51"),
    (38, "dot(w, g)", "86499fda2a906b3c5dc7f6b2b45f7961"),
    (39, "cosine_sim(w, g)", "7c0658ac9f81d46aedb2eb502e0e75e8"),
    (40, "clip_by_global_norm(w, lr)", "65ddcde86d4102f9b9e89bbed41f266a"),
    (41, "get_pi()", "2fa7d6adf409bdf217fc1739e4a265fe"),
    (42, "get_e()", "881bd1d57d64edd2c6a2de96d13ab64f"),
    (43, "get_eps()", "884b6417fac588e73a88027669e42ed0"),
    (44, "step()", "b2b34e81dac28b92a3d0d02f836fb6ee"),
    (45, "mean(w)", "97a8c72db4469e40ac30634070545f82"),
    (46, "rms(w)", "6da1495d6e2f82f4a069e56a3ec0070b"),
    (47, "fan_out()", "6596c8b01ac101ad08d135dd96fd5e47"),
    (48, "fan_in()", "e623972a90332a339078e9e87d94a4c2"),
    (49, "row_mean(w)", "94245a60a66ec6473149485889ed70ad"),
    (50, "col_mean(w)", "a87af762351e4f09fc2466edffa57dc3"),
    (51, "orthogonalize(w)", "bcacfa083d24ce40449e4ad16e769e27"),
    (52, "if_matrix(w, g)", "20872e1abead3272f5b466634f526184"),
    (53, "if_embedding(w, g)", "71ddb68c55aa1ffed206400229e64c33"),
    (54, "if_output(w, g)", "360774ba8534dbc4a724239290ff0aa0"),
    (55, "if_first_step(w, g)", "9260fbd81d5c46778151dc79ad970315"),
    (56, "if_every(3, w, g)", "fb31783b668804e2f8a4bf8a3d9a4011"),
    (57, "matmul(w, g.T) @ g", "8601d45af44961e1e3f86ac82dc00446"),
    (58, "transpose(w).T", "f05c6d3605f32a698e86b70a41eb8c62"),
    (59, "left_identity() @ w", "3639d96f9914c8a6b6ff09fd6bbb68cc"),
    (60, "w @ right_identity()", "b5602169f3fb7d92c8fa3efc68fe14f7"),
    (61, "matrix_power(w @ g.T, lr, 0.5) @ g", "4d9d3bc15741b410327473240634052d"),
    (62, "refine_basis(w @ w.T, g @ g.T) @ g", "83abce2793c810510f7d63531c10d089"),
    (63, "progress()", "7da9d6a6ddc600d0e40c8956e3cdfba9"),
];

/// The built-in programs that compute the same updates as in that release, and the outputs of later searches.
const BUILTIN_HASHES: &[(&str, &str)] = &[
    ("adamw", "ea7e21b7d338ce42d5411b7949bac854"),
    ("adamw_start", "2cec8336acb6fc7644d1f85e56a09faa"),
    ("lion", "4cf67aaad0a6609eb76e56e68d487734"),
    ("muon", "b4278b43b2590e86f96db6dc7ffdcef1"),
    ("sgd", "f705a29651ee9c703f010c54bbf3a080"),
    ("momentum", "1672c5fd9e6a5716913883ae56020267"),
    ("nesterov", "b811dcdbd342617812acf61ce2f51c8b"),
    ("adagrad", "cdc088950ae2fb708fda190f95ac0735"),
    ("rmsprop", "6397024c3a15092dc3b55383fb09c851"),
    ("adam", "aba274cc5ee7a64d0c70292a9fa358fb"),
    ("nadamw", "3267b9bfdef9faba9cfc411f846c2c39"),
    ("signum", "dc92ded15717692ec87bab570c26219d"),
    ("cautious_adamw", "0dd7bbbd2f70ac433fc90c1117df39cf"),
    ("forged", "b4c9806964f931a0ebb1b62435dee931"),
    ("forged2", "af3ac9bcdb41e56002f60f8b340411b6"),
    ("forged_lite", "789c996c98402f726af6f2461439dc4d"),
];

#[test]
fn every_function_keeps_its_opcode_and_hash() {
    for &(opcode, call, expected_hash) in FUNCTION_HASHES {
        let program = parse_body(&format!("x = {call}; update = x * g + x * w"));
        let func = Func::from_opcode(opcode).unwrap();
        assert!(call.contains(&format!("{}(", func.name)), "{call}");
        assert_eq!(serde_json::to_string(&func).unwrap(), opcode.to_string());
        assert_eq!(compute_hash(&program).to_string(), expected_hash, "{call}");
    }
    let expected_opcodes = FUNCTION_HASHES.iter().map(|&(opcode, ..)| opcode);
    assert!(Func::all().map(Func::opcode).eq(expected_opcodes));
}

#[test]
fn builtins_keep_their_hashes() {
    for &(name, expected_hash) in BUILTIN_HASHES {
        let program = builtin::get_program(name).unwrap();
        assert_eq!(compute_hash(&program).to_string(), expected_hash, "{name}");
    }
}

#[test]
fn mutations_keep_their_names() {
    let expected_names = "insert delete argument constant wrap bypass swap blend normalise gate \
                          average split precondition rotate average_weights graft crossover proposal random none";
    assert_eq!(Mutation::ALL.map(Mutation::name).join(" "), expected_names);
    for mutation in Mutation::ALL {
        assert_eq!(Mutation::from_name(mutation.name()), Ok(mutation));
    }
}

#[test]
fn unknown_identifiers_are_rejected() {
    let unused_opcode = Func::all().count() as u8;
    assert!(Func::from_opcode(unused_opcode).is_err());
    assert!(serde_json::from_str::<Func>(&unused_opcode.to_string()).is_err());
    assert!(Mutation::from_name("Insert").is_err());
    assert!(Var::from_index(usize::from(u16::MAX)).is_err());
}

#[test]
fn build_program_rejects_invalid_statements_and_results() {
    let names = parse_body("return g, v1, v2").names().to_vec();
    let target = Var::from_index(5).unwrap();
    let results = vec![target, Var::from_state_index(0), Var::from_state_index(1)];
    let gradient = Arg::Var(Var::G);
    let scalar = Arg::Var(Var::LR);
    for (expr, count, expected_message) in [
        (
            Expr::Copy(Arg::Var(target)),
            1,
            "statement 0: a variable is read",
        ),
        (
            Expr::Copy(Arg::Number(f32::NAN)),
            1,
            "must be finite, got NaN",
        ),
        (
            Expr::Call(Func::ABS, [gradient; 3]),
            1,
            "unused arguments of `abs`",
        ),
        (Expr::call(Func::CLIP, &[scalar; 2]), 1, "argument 1 of"),
        (Expr::Copy(scalar), 1, "result 0: the update"),
        (Expr::Copy(gradient), 0, "result 0: a variable is read"),
        (Expr::Copy(gradient), 10_001, "at most 10000 statements"),
    ] {
        let statements = vec![Statement::new(target, expr); count];
        let error = build_program(statements, results.clone(), 2, names.clone()).unwrap_err();
        assert!(error.to_string().contains(expected_message), "{error}");
    }
}

#[test]
fn build_program_rejects_invalid_names() {
    for (names, expected_message) in [
        ("w,g,v1,v2", "must have a name"),
        ("w,g,,v2,lr", "must have a name"),
        ("w,g,v1,v2,lr,,g", "two variables have the name `g`"),
        ("w,g,v1,v2,lr,a b", "not an identifier"),
    ] {
        let names = names.split(',').map(String::from).collect();
        let error = build_program(Vec::new(), vec![Var::G; 3], 2, names).unwrap_err();
        assert!(error.to_string().contains(expected_message), "{error}");
    }
}

#[test]
fn program_with_three_states_and_evaluation_weights_keeps_its_hash() {
    let body = "a = a + g; b = b + a; c = c + b.T @ g; return g @ c, a, b, c, w + a";
    assert_eq!(
        compute_hash(&parse_with_states("a, b, c", body)).to_string(),
        "f068668dca06d41cce3d2bb02c66b86a"
    );
}
