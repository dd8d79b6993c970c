//! Where a task's model is defined, and what trains it.

use crate::model::Model;
use serde::de::value::{EnumAccessDeserializer, StringDeserializer};
use serde::de::{DeserializeSeed, EnumAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What trains a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backend {
    /// The training loop of this crate.
    #[default]
    Native,
    /// PyTorch, with the exported optimizer.
    Torch,
    /// A function that the user supplies. It follows from the model `External`.
    #[serde(skip)]
    Evaluator,
}

/// The value of a task's `model` key.
///
/// In files, a built-in model is written as itself, such as `Mlp(hidden: [8])`, and an evaluator's
/// as `External(follows_schedule: true)`.
#[derive(Clone, Debug, PartialEq)]
pub enum ModelSource {
    /// One of the built-in architectures.
    Builtin(Model),
    /// A model that only the user's evaluator knows.
    Evaluator {
        /// Whether the evaluator trains for the task's step count and follows its schedule.
        follows_schedule: bool,
    },
}

/// The serialized form of [`ModelSource::Evaluator`].
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
enum EvaluatorRecord {
    External { follows_schedule: bool },
}

impl Serialize for ModelSource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            ModelSource::Builtin(ref model) => model.serialize(serializer),
            ModelSource::Evaluator { follows_schedule } => {
                EvaluatorRecord::External { follows_schedule }.serialize(serializer)
            }
        }
    }
}

// `#[serde(untagged)]` would discard RON's variant names and the positions in its errors.
impl<'de> Deserialize<'de> for ModelSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_enum("Model", &[], ModelSourceVisitor)
    }
}

struct ModelSourceVisitor;

impl<'de> Visitor<'de> for ModelSourceVisitor {
    type Value = ModelSource;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a model, such as `Mlp(hidden: [64])`")
    }

    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<ModelSource, A::Error> {
        let (VariantName::Any(name), fields) = access.variant()?;
        let is_evaluator = name == "External";
        let deserializer = EnumAccessDeserializer::new(NamedVariant::<A> { name, fields });
        if is_evaluator {
            let EvaluatorRecord::External { follows_schedule } =
                EvaluatorRecord::deserialize(deserializer)?;
            return Ok(ModelSource::Evaluator { follows_schedule });
        }
        Model::deserialize(deserializer).map(ModelSource::Builtin)
    }
}

/// Reads an identifier. A `String` would require quotes in RON.
#[derive(Deserialize)]
#[serde(field_identifier)]
enum VariantName {
    Any(String),
}

/// An enum variant whose name has been read and whose fields have not.
struct NamedVariant<'de, A: EnumAccess<'de>> {
    name: String,
    fields: A::Variant,
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for NamedVariant<'de, A> {
    type Error = A::Error;
    type Variant = A::Variant;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, A::Variant), A::Error> {
        let variant = seed.deserialize(StringDeserializer::new(self.name))?;
        Ok((variant, self.fields))
    }
}
