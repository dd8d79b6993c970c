//! Python names that a generated file cannot give to the user's class, function or variables.

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

/// Imports and built-ins that the rules and the constructors use.
const LOCAL_NAMES: &str = "torch c_float jax jnp optax np self Any NamedTuple State ValueError abs \
    all any bool callable dict enumerate float getattr id int isinstance len list map max min next \
    range reversed set str sum super tuple type zip";

/// Parameters of the rules that stand for no variable of the program.
const RULE_PARAMETER_NAMES: &str = "step_number progress evaluation_buffer orthogonalize_dtype";

/// Public functions, and the imports and built-ins that only the helper functions use.
const MODULE_NAMES: &str = "AttributeError Counter NotImplementedError Real RuntimeError \
    StopIteration deepcopy evaluation_params fnmatchcase hasattr inspect iter math re repr round \
    sorted";

/// Arguments of the constructors, and group keys that the export or PyTorch reads.
const SETTING_NAMES: &str = "params lr learning_rate peak_lr module roles layouts matrix \
    output_axes stacked total_steps role layout highest_lr built_lr steps_taken program_id \
    momentum betas max_lr min_lr initial_lr base_momentum max_momentum swa_lr param_names \
    differentiable capturable foreach fused train_mode";

/// Whether `name` can name the exported class or function.
pub fn is_python_name(name: &str) -> bool {
    is_free_identifier(name, &[KEYWORDS, LOCAL_NAMES, MODULE_NAMES])
}

/// Whether `name` can name a variable of a rule.
pub(super) fn is_variable_name(name: &str) -> bool {
    is_free_identifier(name, &[KEYWORDS, LOCAL_NAMES, RULE_PARAMETER_NAMES])
}

/// Whether `name` can name a constant, which is also a keyword argument and a key of each group.
pub(super) fn is_setting_name(name: &str) -> bool {
    is_variable_name(name) && is_free_identifier(name, &[SETTING_NAMES])
}

/// Names that start with `_` are reserved for the generated helpers.
fn is_free_identifier(name: &str, reserved_lists: &[&str]) -> bool {
    let mut reserved = reserved_lists.iter().flat_map(|list| list.split(' '));
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(is_identifier_character)
        && !reserved.any(|word| word == name)
}

fn is_identifier_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The identifiers and numbers in Python `source`.
pub(super) fn split_words(source: &str) -> impl Iterator<Item = &str> {
    source
        .split(|character| !is_identifier_character(character))
        .filter(|word| !word.is_empty())
}
