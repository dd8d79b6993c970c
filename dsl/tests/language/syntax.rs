//! Tests of the parser, its error messages and the printer.

use crate::helpers::{compute_hash, compute_reparsed_hash, parse_body};
use optforge_dsl::{Func, FunctionSet, builtin, parse};

#[test]
fn operator_precedence_matches_python() {
    for (expression, parenthesized) in [
        ("g - w - v1", "(g - w) - v1"),
        ("g / w * v1", "(g / w) * v1"),
        ("g + w * v1", "g + (w * v1)"),
        ("-g ** 3", "negative(g ** 3)"),
        ("g * -2 ** 2", "g * -4"),
        ("g ** w ** v1", "g ** (w ** v1)"),
        ("g ** -w * v1", "(g ** negative(w)) * v1"),
        ("g * w @ w.T @ g / v1", "(((g * w) @ w.T) @ g) / v1"),
        (
            "g @ -w.T ** 2 @ g",
            "matmul(g, negative(transpose(w) ** 2)) @ g",
        ),
        ("+g * 1_0.e-1 * .5", "g * 1 * 0.5"),
    ] {
        let parse_update = |expression| parse_body(&format!("update = {expression}"));
        assert_eq!(
            compute_hash(&parse_update(expression)),
            compute_hash(&parse_update(parenthesized)),
            "{expression}"
        );
    }
    let augmented = parse_body("g += w; g -= v1; g *= lr + 1; g /= w; g **= 3; update = g");
    assert_eq!(
        compute_hash(&augmented),
        compute_hash(&parse_body("update = ((g + w - v1) * (lr + 1) / w) ** 3"))
    );
}

#[test]
fn parse_accepts_annotations_docstrings_and_typographic_characters() {
    let expected = compute_hash(&parse_body("v1 = v1 - g; update = v1 * 1e-3"));
    for source in [
        "def train(w: Tensor, g: dict[str, T], m: 'T', lr: float) -> tuple[T, T]:\n\tm = m - g\n\treturn (m * 1e-3, m)",
        "\u{feff}# hi\r\n\r\ndef train(w, g, m, v, lr,):  # x\r\n  \"\"\"Doc.\n\"\"\"\r\n  m -= \\\r\n g\r\n  return (m) * 1e-3, m, v,\r\n",
        "def train(\n  w, g,\n  v2, lr\n):\n\u{a0} v2 = (v2 −\n g)\n rate: float = 1e−3\n return (v2 ∗ rate), (v2)",
    ] {
        let parsed =
            parse(source).unwrap_or_else(|error| panic!("{}", error.render("test", source)));
        assert_eq!(compute_hash(&parsed), expected);
        assert_eq!(compute_reparsed_hash(&parsed), expected);
    }
}

#[test]
fn errors_contain_location_and_fix() {
    for (line, expected_location, expected_text) in [
        ("u = sqr(g)", "2:5", "did you mean `sqrt`?"),
        ("u = lerp(g, w, 0.1)", "2:5", "did you mean `interpolate`?"),
        ("u = beta1 * g", "2:5", "add a line such as `beta1 = 0.9`"),
        ("rate = 1; u = g * rat", "2:19", "did you mean `rate`?"),
        (
            "u = interpolate(g, w)",
            "2:5",
            "write `interpolate(x, y, a)`",
        ),
        (
            "u = interpolate(g, w, g)",
            "2:23",
            "must be scalar or per-tensor",
        ),
        ("u = g * norm(lr)", "2:14", "must be a matrix"),
        ("u = clip(g, norm(g))", "2:13", "must be scalar"),
        ("u = norm(g)", "3:8", "must be full (R x C), got per-tensor"),
        ("u = g ^ 2", "2:7", "write a power as `**`"),
        ("u = g * 0,9", "2:10", "write decimals with a point"),
        ("u = g * 1e99", "2:9", "too large for float32"),
        ("u = (g", "2:5", "add the missing `)`"),
        ("u = np.sqrt(g)", "2:5", "plain names"),
        ("u = g / step", "2:9", "write `step()`"),
        ("if g: u = g", "2:1", "only assignments"),
        ("return g, v1", "2:8", "write `return update, v1, v2`"),
    ] {
        let source = format!("def train(w, g, v1, v2, lr):\n{line}\nreturn u, v1, v2\n");
        let message = parse(&source).unwrap_err().render("my.opt", &source);
        assert!(
            message.contains(&format!("my.opt:{expected_location}"))
                && message.contains(expected_text),
            "{message}"
        );
    }
}

#[test]
fn parse_rejects_oversized_programs() {
    for (body, expected_text) in [
        (
            format!("u = {}g{}", "(".repeat(50_000), ")".repeat(50_000)),
            "nested",
        ),
        (format!("u = {}g", "-".repeat(50_000)), "nested"),
        (format!("u = g{}", " + g".repeat(50_000)), "statements"),
        (format!("u = g{}", ".T".repeat(50_000)), "transposes"),
        (
            format!("u = g{}", "; u = if_every(2, u, w)".repeat(33)),
            "at most 32 times",
        ),
        ("#".repeat(2 << 20), "too long"),
    ] {
        let error = parse(&format!(
            "def train(w, g, v1, v2, lr):\n{body}\nreturn u, v1, v2"
        ))
        .unwrap_err();
        assert!(error.message.contains(expected_text), "{error}");
    }
}

#[test]
fn printer_preserves_nesting_and_signs() {
    let source = "def train(w, g, v1, v2, lr):\n    rate = 1e-4\n    x = (-2) ** g - (w - negative(3)) * -(g + v1)\n    return x, v1, v2\n";
    assert_eq!(parse(source).unwrap().to_string(), source);
}

#[test]
fn paper_set_has_44_functions_and_covers_adamw_start() {
    assert_eq!(
        Func::all()
            .filter(|func| func.set == FunctionSet::Paper)
            .count(),
        44
    );
    assert!(
        builtin::get_program("adamw_start")
            .unwrap()
            .functions()
            .all(|func| func.set == FunctionSet::Paper)
    );
}
