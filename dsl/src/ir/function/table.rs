//! The function table. A function is defined here and nowhere else.

use super::definition::Implementation::{Composite, Interpolate};
use super::definition::ReturnType::{Fixed, Product, SameMatrix, Transpose};
use super::definition::{Function, Selector};
use super::row::{RETURNS_PER_TENSOR, RETURNS_SCALAR, RETURNS_WIDEST};
use crate::ir::role::TensorRole;
use crate::ir::types::TypeSet::{Any, Full, Matrix, NotMatrix, Scalar, Square};
use crate::ir::types::{Axis, Type};
use kernels::matrix_ops::MatrixKernel;
use kernels::{Binary, DIVISION_EPSILON, Unary};
use std::f32::consts;

const INFINITY: f32 = f32::INFINITY;

/// Every function of the language, in any order.
///
/// The first argument of a row is its opcode. Hashes and stored programs contain it, so it never
/// changes; a new function takes the lowest unused opcode.
#[rustfmt::skip]
pub(super) const TABLE: &[Function] = &[
    Function::binary(0, "add", Binary::Add, 1.0, "x + y")
        .with_operator("+")
        .with_commutativity()
        .with_export_templates("x + y", "")
        .with_result_name("combined")
        .with_constant_name("offset"),
    Function::binary(1, "subtract", Binary::Subtract, 1.0, "x - y")
        .with_operator("-")
        .with_export_templates("x - y", "")
        .with_result_name("combined")
        .with_constant_name("offset"),
    Function::binary(2, "multiply", Binary::Multiply, 1.0, "x * y")
        .with_operator("*")
        .with_commutativity()
        .with_export_templates("x * y", "")
        .with_result_name("scaled")
        .with_constant_name("scale"),
    Function::binary(3, "divide", Binary::Divide, 3.0, "x / (y + 1e-8)")
        .with_operator("/")
        .with_pole(-DIVISION_EPSILON)
        .with_export_templates("x / (y + 1e-8)", r"\frac{#1}{#2 + \epsilon}")
        .with_result_name("normalized")
        .with_constant_name("scale"),
    Function::binary(4, "power", Binary::Power, 40.0, "x to the power y")
        .with_operator("**")
        .with_export_templates("x**y", "")
        .with_constant_names("base", "exponent"),
    Function::binary(5, "maximum", Binary::Maximum, 2.0, "the larger; NaN if either is")
        .with_alias("max")
        .with_commutativity()
        .with_export_templates("np.maximum(x, y)", r"\max(#1, #2)")
        .with_constant_name("floor"),
    Function::binary(6, "minimum", Binary::Minimum, 2.0, "the smaller; NaN if either is")
        .with_alias("min")
        .with_commutativity()
        .with_export_templates("np.minimum(x, y)", r"\min(#1, #2)")
        .with_constant_name("ceiling"),
    Function::unary(7, "abs", Unary::Abs, 1.0, "absolute value")
        .with_export_templates("", r"\left|#1\right|")
        .with_result_name("size"),
    Function::unary(8, "negative", Unary::Negative, 1.0, "-x"),
    Function::unary(9, "sign", Unary::Sign, 2.0, "-1, 0 or 1; 0 for subnormal numbers")
        .with_export_templates(
            "np.where(np.isnan(x), x, np.sign(x) * (np.abs(x) >= 1.17549435e-38))",
            "",
        ),
    Function::unary(10, "square", Unary::Square, 1.0, "x * x")
        .with_export_templates("x * x", r"\left(#1\right)^{2}")
        .with_result_name("size"),
    Function::unary(11, "cube", Unary::Cube, 1.0, "x * x * x")
        .with_export_templates("x * x * x", r"\left(#1\right)^{3}"),
    Function::unary(12, "sqrt", Unary::Sqrt, 4.0, "square root of abs(x)")
        .with_export_templates("np.sqrt(np.abs(x))", r"\sqrt{\left|#1\right|}")
        .with_result_name("size"),
    Function::unary(13, "cbrt", Unary::Cbrt, 20.0, "cube root")
        .with_export_templates("np.copysign(np.abs(x) ** (1 / 3), x)", r"\sqrt[3]{#1}"),
    Function::unary(14, "reciprocal", Unary::Reciprocal, 3.0, "1 / x, with no epsilon")
        .with_pole(0.0)
        .with_export_templates("1 / x", r"\frac{1}{#1}"),
    Function::unary(15, "cos", Unary::Cos, 20.0, "cosine")
        .with_range(-1.0, 1.0),
    Function::unary(16, "sin", Unary::Sin, 20.0, "sine")
        .with_range(-1.0, 1.0),
    Function::unary(17, "tan", Unary::Tan, 20.0, "tangent")
        .with_range(-INFINITY, INFINITY),
    Function::unary(18, "arcsin", Unary::Arcsin, 12.0, "inverse sine; NaN outside [-1, 1]")
        .with_domain(-1.0, 1.0),
    Function::unary(19, "arccos", Unary::Arccos, 12.0, "inverse cosine; NaN outside [-1, 1]")
        .with_domain(-1.0, 1.0),
    Function::unary(20, "arctan", Unary::Arctan, 12.0, "inverse tangent"),
    Function::unary(21, "sinh", Unary::Sinh, 15.0, "hyperbolic sine")
        .with_domain(-89.0, 89.0),
    Function::unary(22, "cosh", Unary::Cosh, 15.0, "hyperbolic cosine")
        .with_domain(-89.0, 89.0),
    Function::unary(23, "tanh", Unary::Tanh, 15.0, "hyperbolic tangent"),
    Function::unary(24, "arcsinh", Unary::Arcsinh, 20.0, "inverse hyperbolic sine"),
    Function::unary(25, "arccosh", Unary::Arccosh, 20.0, "inverse hyperbolic cosine; NaN below 1")
        .with_domain(1.0, INFINITY),
    Function::unary(26, "arctanh", Unary::Arctanh, 20.0,
        "inverse hyperbolic tangent; NaN outside [-1, 1]")
        .with_domain(-0.99999994, 0.99999994),
    Function::unary(27, "exp", Unary::Exp, 10.0, "e to the power x")
        .with_domain(-INFINITY, 88.0),
    Function::unary(28, "exp2", Unary::Exp2, 10.0, "2 to the power x")
        .with_domain(-INFINITY, 127.0)
        .with_export_templates("", r"2^{#1}"),
    Function::unary(29, "exp10", Unary::Exp10, 10.0, "10 to the power x")
        .with_domain(-INFINITY, 38.0)
        .with_export_templates("10.0**x", r"10^{#1}"),
    Function::unary(30, "expm1", Unary::Expm1, 10.0, "exp(x) - 1")
        .with_domain(-INFINITY, 88.0),
    Function::unary(31, "log", Unary::Log, 15.0, "natural logarithm of abs(x)")
        .with_pole(0.0)
        .with_export_templates("np.log(np.abs(x))", r"\ln\left|#1\right|"),
    Function::unary(32, "log2", Unary::Log2, 15.0, "base-2 logarithm of abs(x)")
        .with_pole(0.0)
        .with_export_templates("np.log2(np.abs(x))", r"\log_2\left|#1\right|"),
    Function::unary(33, "log10", Unary::Log10, 15.0, "base-10 logarithm of abs(x)")
        .with_pole(0.0)
        .with_export_templates("np.log10(np.abs(x))", r"\log_{10}\left|#1\right|"),
    Function::unary(34, "log1p", Unary::Log1p, 15.0, "log(abs(1 + x))")
        .with_pole(-1.0)
        .with_export_templates(
            "np.log1p(np.maximum(x, -2 - x))",
            r"\ln\left|1 + \left(#1\right)\right|",
        ),
    Function::new(35, "interpolate", &[Any, Any, NotMatrix], RETURNS_WIDEST, 2.0, Interpolate,
        "(1 - a) * x + a * y")
        .with_alias("interp")
        .with_export_templates("(1 - a) * x + a * y", "")
        .with_result_name("blend"),
    Function::new(36, "norm", &[Matrix], RETURNS_PER_TENSOR, 3.0,
        Composite(|builder, [x, ..]| {
            let sum_of_squares = builder.sum_products(x, x);
            builder.apply_unary(Unary::Sqrt, sum_of_squares)
        }),
        "the L2 norm of each tensor")
        .with_range(0.0, INFINITY)
        .with_export_templates("np.sqrt(np.sum(x * x))", r"\left\lVert #1\right\rVert"),
    Function::new(37, "global_norm", &[Full], RETURNS_SCALAR, 3.0,
        Composite(|builder, [x, ..]| builder.compute_global_norm(x)),
        "the L2 norm of all tensors together")
        .with_global_reduction()
        .with_range(0.0, INFINITY)
        .with_export_templates("np.sqrt(xx)", r"\left\lVert #1\right\rVert_{\mathrm{all}}"),
    Function::new(38, "dot", &[Full, Full], RETURNS_SCALAR, 3.0,
        Composite(|builder, [x, y, _]| builder.compute_dot(x, y)),
        "the dot product over all tensors")
        .with_global_reduction()
        .with_commutativity()
        .with_export_templates("xy", r"\left\langle #1, #2\right\rangle_{\mathrm{all}}"),
    Function::new(39, "cosine_sim", &[Full, Full], RETURNS_SCALAR, 9.0,
        Composite(|builder, [x, y, _]| {
            let dot = builder.compute_dot(x, y);
            let x_norm = builder.compute_global_norm(x);
            let y_norm = builder.compute_global_norm(y);
            let norms = builder.apply_binary(Binary::Multiply, x_norm, y_norm);
            let divide = |dot, norms| if norms == 0.0 { 0.0 } else { dot / norms };
            builder.apply_scalar_function(divide, dot, norms)
        }),
        "the cosine between x and y over all tensors; 0 if either is 0")
        .with_global_reduction()
        .with_commutativity()
        .with_range(-1.0, 1.0)
        .with_export_templates(
            "np.where(np.sqrt(xx) * np.sqrt(yy) == 0, 0.0, xy / (np.sqrt(xx) * np.sqrt(yy)))",
            "",
        ),
    Function::new(40, "clip_by_global_norm", &[Full, Scalar], Fixed(Type::Full), 4.0,
        Composite(|builder, [x, limit, _]| {
            let norm = builder.compute_global_norm(x);
            let compute_factor = |limit, norm| {
                if norm == 0.0 { 1.0 } else { Binary::Minimum.evaluate(1.0, limit / norm) }
            };
            let factor = builder.apply_scalar_function(compute_factor, limit, norm);
            builder.apply_binary(Binary::Multiply, x, factor)
        }),
        "x * min(1, y / global_norm(x))")
        .with_global_reduction()
        .with_alias("clip")
        .with_export_templates(
            "x * np.where(xx == 0, 1.0, np.minimum(np.ones_like(xx), y / np.sqrt(xx)))",
            "",
        ),
    Function::constant(41, "get_pi", consts::PI, "3.14159...")
        .with_export_templates("_to_scalar(3.141592653589793)", r"\pi"),
    Function::constant(42, "get_e", consts::E, "2.71828...")
        .with_export_templates("_to_scalar(2.718281828459045)", r"e"),
    Function::constant(43, "get_eps", DIVISION_EPSILON, "1e-8")
        .with_export_templates("_to_scalar(1e-8)", r"\epsilon"),

    Function::new(44, "step", &[], RETURNS_SCALAR, 0.0,
        Composite(|builder, _| builder.load_step_number()),
        "the step's number, from 1")
        .in_extended_set()
        .with_range(1.0, INFINITY)
        .with_export_templates("step_number", r"t"),
    Function::new(45, "mean", &[Matrix], RETURNS_PER_TENSOR, 2.0,
        Composite(|builder, [x, ..]| builder.compute_mean(x)),
        "the mean of each tensor")
        .in_extended_set()
        .with_range_of_input()
        .with_export_templates("np.mean(x)", ""),
    Function::new(46, "rms", &[Matrix], RETURNS_PER_TENSOR, 3.0,
        Composite(|builder, [x, ..]| {
            let squares = builder.apply_binary(Binary::Multiply, x, x);
            let mean = builder.compute_mean(squares);
            builder.apply_unary(Unary::Sqrt, mean)
        }),
        "the root of the mean square of each tensor")
        .in_extended_set()
        .with_range(0.0, INFINITY)
        .with_export_templates("np.sqrt(np.mean(x * x))", ""),
    Function::new(47, "fan_out", &[], RETURNS_PER_TENSOR, 0.0,
        Composite(|builder, _| builder.load_length(Axis::Rows)),
        "each tensor's rows")
        .in_extended_set()
        .with_range(1.0, INFINITY)
        .with_export_templates("_to_scalar(len(_to_matrix(x)))", r"n_{\mathrm{out}}"),
    Function::new(48, "fan_in", &[], RETURNS_PER_TENSOR, 0.0,
        Composite(|builder, _| builder.load_length(Axis::Columns)),
        "each tensor's columns")
        .in_extended_set()
        .with_range(1.0, INFINITY)
        .with_export_templates("_to_scalar(_to_matrix(x).shape[1])", r"n_{\mathrm{in}}"),
    Function::matrix(49, "row_mean", &[Matrix], SameMatrix, 5.0, MatrixKernel::RowMeans,
        "each entry replaced by the mean of its row")
        .with_result_name("average")
        .with_range_of_input()
        .with_export_templates("x.mean(1)[:, None]", ""),
    Function::matrix(50, "col_mean", &[Matrix], SameMatrix, 5.0, MatrixKernel::ColumnMeans,
        "each entry replaced by the mean of its column")
        .with_result_name("average")
        .with_range_of_input()
        .with_export_templates("x.mean(0)[None, :]", ""),
    Function::matrix(51, "orthogonalize", &[Matrix], SameMatrix, 450.0, MatrixKernel::Orthogonalize,
        "five Newton-Schulz steps, scaled so that entries are of size about 1")
        .with_result_name("orthogonal")
        .with_export_templates("_apply_newton_schulz(_to_matrix(x)).reshape(x.shape)", ""),
    Function::selector(52, "if_matrix", Selector::Role(TensorRole::Matrix),
        "x on hidden weight matrices, y on all other tensors")
        .with_export_templates(
            "",
            r"\begin{cases}#1 & \text{hidden matrices}\\ #2 & \text{other tensors}\end{cases}",
        ),
    Function::selector(53, "if_embedding", Selector::Role(TensorRole::Embedding),
        "x on embedding tables, y on all other tensors")
        .with_export_templates(
            "",
            r"\begin{cases}#1 & \text{embeddings}\\ #2 & \text{other tensors}\end{cases}",
        ),
    Function::selector(54, "if_output", Selector::Role(TensorRole::Output),
        "x on the output layer's weight, y on all other tensors")
        .with_export_templates(
            "",
            r"\begin{cases}#1 & \text{output layer}\\ #2 & \text{other tensors}\end{cases}",
        ),
    Function::selector(55, "if_first_step", Selector::FirstStep, "x on step 1, y on later steps")
        .with_export_templates(
            "",
            r"\begin{cases}#1 & t = 1\\ #2 & \text{otherwise}\end{cases}",
        ),
    Function::selector(56, "if_every", Selector::Periodic,
        "x on steps 1, 1 + k, 1 + 2k and so on, y on the others; k is a constant")
        .with_parameter_names(["k", "x", "y"])
        .with_constant_names("period", "constant")
        .with_export_templates(
            "",
            r"\begin{cases}#2 & t \equiv 1 \pmod{#1}\\ #3 & \text{otherwise}\end{cases}",
        ),
    Function::matrix(57, "matmul", &[Matrix, Matrix], Product, 80.0, MatrixKernel::Product,
        "the matrix product")
        .with_operator("@")
        .with_result_name("product")
        .with_export_templates("x @ y", ""),
    Function::matrix(58, "transpose", &[Matrix], Transpose, 0.0, MatrixKernel::Transpose,
        "x.T, which does not count as a statement")
        .with_range_of_input()
        .with_result_name("transposed")
        .with_export_templates("x.T", ""),
    Function::matrix(59, "left_identity", &[], Fixed(Type::Left), 0.0, MatrixKernel::Identity,
        "the identity matrix with a row for each row of the tensor")
        .with_range(0.0, 1.0)
        .with_result_name("identity")
        .with_export_templates("_create_identity(x.shape[0], x)", r"I_{\mathrm{out}}"),
    Function::matrix(60, "right_identity", &[], Fixed(Type::Right), 0.0, MatrixKernel::Identity,
        "the identity matrix with a row for each column of the tensor")
        .with_range(0.0, 1.0)
        .with_result_name("identity")
        .with_export_templates("_create_identity(x.shape[1], x)", r"I_{\mathrm{in}}"),
    Function::matrix(61, "matrix_power", &[Square, Scalar, Scalar], SameMatrix, 1100.0,
        MatrixKernel::Power,
        "(x / its mean eigenvalue + damping * identity) to the power p, for a symmetric x")
        .with_parameter_names(["x", "p", "damping"])
        .with_result_name("preconditioner")
        .with_constant_names("exponent", "exponent")
        .with_export_templates("_matrix_power(x, y, a)", ""),
    Function::matrix(62, "refine_basis", &[Square, Square], SameMatrix, 500.0,
        MatrixKernel::RefineBasis,
        "one QR step from the basis q toward the eigenvectors of x")
        .with_parameter_names(["q", "x", ""])
        .with_range(-1.0, 1.0)
        .with_result_name("basis")
        .with_export_templates("_refine_basis(x, y)", ""),
    Function::new(63, "progress", &[], RETURNS_SCALAR, 0.0,
        Composite(|builder, _| {
            let step_number = builder.load_step_number();
            let step_count = builder.load_step_count();
            builder.apply_scalar_function(|number, count| number / count, step_number, step_count)
        }),
        "step() over the number of steps of the run")
        .in_explicit_set()
        .with_range(0.0, 1.0)
        .with_export_templates("progress", r"\frac{t}{T}"),
];
