//! The lines that training options add.

use optforge_dsl::transform::{
    TrainingOption, ensure_weight_decay, get_weight_decay, has_internal_step_size,
    set_training_options,
};
use optforge_dsl::{Graph, Layout, Optimizer, Program, TensorRole, TensorSpec, builtin, parse};

fn parse_sgd() -> Program {
    let source = "def train(w, g, lr):\nstep_size = 0.5\nweight_decay = 0.25\n\
                  return (g + weight_decay * w) * (step_size * lr)";
    ensure_weight_decay(&parse(source).unwrap())
}

/// Returns the first update of each role, for a weight of 2, a gradient of 3 and an `lr` of 0.25.
fn compute_updates(program: &Program) -> [f32; 4] {
    let mut layout = Layout::default();
    for role in TensorRole::ALL {
        layout.push(
            role.name().into(),
            TensorSpec {
                row_count: 1,
                column_count: 1,
                role,
            },
        );
    }
    let mut optimizer = Optimizer::new_recording(&Graph::new(program), layout, 1);
    for index in 0..4 {
        optimizer.weights_mut()[index].fill(2.0);
        optimizer.weights_and_gradients().1[index].fill(3.0);
    }
    optimizer.step(0.25);
    std::array::from_fn(|index| optimizer.last_update()[index][0])
}

#[test]
fn each_option_changes_the_update_as_its_formula_says() {
    let compute = |gradient: f32, decay_factor: f32, schedule: f32| {
        (gradient + 0.5 * decay_factor) * 0.5 * schedule
    };
    let plain = compute(3.0, 1.0, 0.25);
    for (option, value, expected) in [
        (
            TrainingOption::StepFactor(TensorRole::Output),
            4.0,
            [plain, plain, 4.0 * plain, plain],
        ),
        (
            TrainingOption::StepFactor(TensorRole::Vector),
            0.5,
            [plain, plain, plain, 0.5 * plain],
        ),
        (
            TrainingOption::DecayFactor(TensorRole::Embedding),
            0.0,
            [plain, compute(3.0, 0.0, 0.25), plain, plain],
        ),
        (
            TrainingOption::WarmupSteps,
            10.0,
            [compute(3.0, 1.0, 0.1); 4],
        ),
        (TrainingOption::WarmupSteps, 2.0, [plain; 4]),
        (
            TrainingOption::SchedulePower,
            0.5,
            [compute(3.0, 1.0, 0.5); 4],
        ),
        (TrainingOption::MaxNorm, 2.0, [compute(1.0, 1.0, 0.25); 4]),
    ] {
        let program = set_training_options(&parse_sgd(), &[(option, value)]).unwrap();
        let updates = compute_updates(&program);
        let is_close = std::iter::zip(updates, expected)
            .all(|(actual, expected)| (actual - expected).abs() < 1e-5);
        assert!(
            is_close,
            "{option:?}: {updates:?}, expected {expected:?}\n{program}"
        );
    }
}

#[test]
fn neutral_options_add_nothing_and_set_options_are_not_added_again() {
    let options = [
        TrainingOption::StepFactor(TensorRole::Embedding),
        TrainingOption::DecayFactor(TensorRole::Vector),
        TrainingOption::WarmupSteps,
        TrainingOption::SchedulePower,
        TrainingOption::MaxNorm,
    ];
    for name in builtin::names() {
        let program = ensure_weight_decay(&builtin::get_program(name).unwrap());
        let unchanged = options.map(|option| (option, option.get_value(&program)));
        assert_eq!(
            set_training_options(&program, &unchanged).unwrap(),
            program,
            "{name}"
        );

        let first = set_training_options(&program, &options.map(|option| (option, 2.0))).unwrap();
        let second = set_training_options(
            &ensure_weight_decay(&first),
            &options.map(|option| (option, 3.0)),
        )
        .unwrap();
        assert_eq!(second.call_count(), first.call_count(), "{name}");
        assert_eq!(
            options.map(|option| option.get_value(&second)),
            [3.0; 5],
            "{name}"
        );
        assert_eq!(
            get_weight_decay(&second),
            get_weight_decay(&program),
            "{name}"
        );
        assert_eq!(
            has_internal_step_size(&second),
            has_internal_step_size(&program),
            "{name}"
        );
    }
}
