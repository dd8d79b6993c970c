//! The command `replay`.

use super::program_input::ProgramInput;
use crate::error::{Error, Result};
use dsl::{Graph, Layout, Optimizer, TensorRole, TensorSpec, Tensors, TensorsMut};
use proxy_tasks::{files, require};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::path::Path;

const MAX_FILE_BYTES: usize = 1 << 30;
const EXAMPLE_INPUT: &str =
    r#"{"shapes": [[2]], "weights": [[1, 2]], "steps": [{"lr": 1, "gradients": [[0.1, 0]]}]}"#;

/// A float32 in JSON, where the values that are not finite are `"NaN"`, `"inf"` and `"-inf"`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "JsonNumber", into = "JsonNumber")]
pub struct ReplayNumber(pub f32);

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a number, \"NaN\", \"inf\" or \"-inf\" in a flat list"
)]
enum JsonNumber {
    Finite(f64),
    NonFinite(NonFinite),
}

#[derive(Serialize, Deserialize)]
enum NonFinite {
    NaN,
    #[serde(rename = "inf")]
    Infinity,
    #[serde(rename = "-inf")]
    NegativeInfinity,
}

impl From<ReplayNumber> for JsonNumber {
    fn from(ReplayNumber(value): ReplayNumber) -> JsonNumber {
        match value {
            f32::INFINITY => JsonNumber::NonFinite(NonFinite::Infinity),
            f32::NEG_INFINITY => JsonNumber::NonFinite(NonFinite::NegativeInfinity),
            _ if value.is_nan() => JsonNumber::NonFinite(NonFinite::NaN),
            _ => JsonNumber::Finite(value.into()),
        }
    }
}

impl From<JsonNumber> for ReplayNumber {
    fn from(number: JsonNumber) -> ReplayNumber {
        ReplayNumber(match number {
            JsonNumber::Finite(value) => value as f32,
            JsonNumber::NonFinite(NonFinite::NaN) => f32::NAN,
            JsonNumber::NonFinite(NonFinite::Infinity) => f32::INFINITY,
            JsonNumber::NonFinite(NonFinite::NegativeInfinity) => f32::NEG_INFINITY,
        })
    }
}

/// The weights and gradients to run a program on. Each tensor is flat, in row-major order.
#[derive(Clone, Debug, Deserialize)]
pub struct ReplayInput {
    /// The shape of each tensor.
    pub shapes: Vec<Vec<usize>>,
    /// The role of each tensor. By default, one with two or more dimensions is a hidden matrix, and
    /// any other is a vector.
    #[serde(alias = "role")]
    pub roles: Option<Vec<TensorRole>>,
    /// The initial value of each tensor.
    pub weights: Vec<Vec<ReplayNumber>>,
    /// The steps, in order.
    pub steps: Vec<ReplayStep>,
}

/// The input of one step.
#[derive(Clone, Debug, Deserialize)]
pub struct ReplayStep {
    /// The value of the schedule, from 0 to 1.
    pub lr: f32,
    /// The gradient of each tensor.
    pub gradients: Vec<Vec<ReplayNumber>>,
}

impl ReplayInput {
    /// Reads and checks a JSON file.
    pub fn read(path: &Path) -> Result<ReplayInput> {
        let name = path.display().to_string();
        let text = files::read_text_up_to(files::open_file(path)?, &name, MAX_FILE_BYTES)?;
        ReplayInput::parse(&text).map_err(|error| error.with_location(name))
    }

    /// Parses and checks JSON text.
    pub fn parse(json: &str) -> Result<ReplayInput> {
        let input: ReplayInput = serde_json::from_str(json).map_err(|error| {
            Error::invalid_input(format!(
                "{error}; a replay file looks like {EXAMPLE_INPUT}, with \"NaN\" and \"inf\" in quotes"
            ))
        })?;
        input.check()?;
        Ok(input)
    }

    fn check(&self) -> Result<()> {
        require!(
            !self.shapes.is_empty(),
            "`shapes` is empty; give at least one tensor"
        );
        if let Some(roles) = &self.roles {
            require!(
                roles.len() == self.shapes.len(),
                "`roles` has {} entries but `shapes` has {}; give one role for each shape",
                roles.len(),
                self.shapes.len()
            );
        }
        self.check_sizes("weights", &self.weights)?;
        for (index, step) in self.steps.iter().enumerate() {
            self.check_sizes(&format!("steps[{index}].gradients"), &step.gradients)?;
            require!(
                (0.0..=1.0).contains(&step.lr),
                "steps[{index}].lr is {}; it is the schedule's value, from 0 to 1",
                step.lr
            );
        }
        Ok(())
    }

    fn check_sizes(&self, location: &str, tensors: &[Vec<ReplayNumber>]) -> Result<()> {
        require!(
            tensors.len() == self.shapes.len(),
            "{location} has {} tensors but `shapes` has {}; give one flat list for each shape",
            tensors.len(),
            self.shapes.len()
        );
        for (index, (tensor, shape)) in tensors.iter().zip(&self.shapes).enumerate() {
            let size = shape
                .iter()
                .fold(1usize, |size, &length| size.saturating_mul(length));
            require!(
                size > 0,
                "shapes[{index}] is {shape:?}; every size must be at least 1"
            );
            require!(
                tensor.len() == size,
                "{location}[{index}] has {} numbers but its shape {shape:?} needs {size}",
                tensor.len()
            );
        }
        Ok(())
    }
}

/// The request of [`replay`].
#[derive(Clone, Debug)]
pub struct ReplayRequest {
    /// The program.
    pub program: ProgramInput,
    /// What to run it on.
    pub input: ReplayInput,
}

/// The report of [`replay`]. Its text is its JSON.
#[derive(Clone, Debug, Serialize)]
pub struct ReplayReport {
    /// The updates, by step, tensor and entry.
    pub updates: Vec<Vec<Vec<ReplayNumber>>>,
    /// The last step's evaluation weights, by tensor and entry, if the program has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluation_weights: Option<Vec<Vec<ReplayNumber>>>,
}

impl Display for ReplayReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).expect("updates serialize"))
    }
}

/// Runs a program on given gradients, with the kernels that training uses.
pub fn replay(request: ReplayRequest) -> Result<ReplayReport> {
    let input = request.input;
    input.check()?;
    let mut layout = Layout::default();
    for (index, (shape, weights)) in input.shapes.iter().zip(&input.weights).enumerate() {
        let row_count = shape.first().copied().unwrap_or(1);
        let role = match &input.roles {
            Some(roles) => roles[index],
            None if shape.len() >= 2 => TensorRole::Matrix,
            None => TensorRole::Vector,
        };
        let tensor = TensorSpec {
            row_count,
            column_count: weights.len() / row_count,
            role,
        };
        layout.push(format!("shapes[{index}]"), tensor);
    }
    request
        .program
        .check_square_sizes(&layout, "the replay file")?;
    let program = &request.program.program;
    let mut optimizer =
        Optimizer::new_recording(&Graph::new(program), layout, input.steps.len() as u64);
    fill_tensors(optimizer.weights_mut(), &input.weights);
    let copy_tensors = |tensors: Tensors| -> Vec<Vec<ReplayNumber>> {
        let copy_tensor = |index: usize| tensors[index].iter().copied().map(ReplayNumber).collect();
        (0..input.shapes.len()).map(copy_tensor).collect()
    };
    let mut updates = Vec::new();
    for step in &input.steps {
        fill_tensors(optimizer.weights_and_gradients().1, &step.gradients);
        optimizer.step(step.lr);
        updates.push(copy_tensors(optimizer.last_update()));
    }
    Ok(ReplayReport {
        updates,
        evaluation_weights: program
            .evaluation_result()
            .map(|_| copy_tensors(optimizer.evaluation_weights())),
    })
}

fn fill_tensors(mut tensors: TensorsMut, values: &[Vec<ReplayNumber>]) {
    for (index, tensor_values) in values.iter().enumerate() {
        for (entry, value) in tensors[index].iter_mut().zip(tensor_values) {
            *entry = value.0;
        }
    }
}
