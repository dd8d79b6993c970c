//! The constructors and modifiers with which the rows of the table are written.

use super::definition::{Function, FunctionSet, Implementation, RangeRule, ReturnType, Selector};
use crate::ir::interval::Interval;
use crate::ir::types::{Type, TypeSet};
use kernels::matrix_ops::MatrixKernel;
use kernels::{Binary, Unary};

pub(super) const RETURNS_WIDEST: ReturnType = ReturnType::Widest(Type::Scalar);
pub(super) const RETURNS_SCALAR: ReturnType = ReturnType::Fixed(Type::Scalar);
pub(super) const RETURNS_PER_TENSOR: ReturnType = ReturnType::Fixed(Type::PerTensor);

impl Function {
    pub(super) const fn new(
        opcode: u8,
        name: &'static str,
        parameter_types: &'static [TypeSet],
        return_type: ReturnType,
        cost: f32,
        implementation: Implementation,
        description: &'static str,
    ) -> Function {
        Function {
            opcode,
            name,
            alias: None,
            operator: None,
            set: FunctionSet::Paper,
            is_commutative: false,
            cost,
            description,
            parameter_types,
            parameter_names: ["x", "y", "a"],
            return_type,
            is_global_reduction: false,
            implementation,
            python_template: "",
            latex_template: "",
            domain: None,
            pole: None,
            range_rule: match implementation {
                Implementation::Composite(_) | Implementation::Matrix(_) => {
                    RangeRule::Fixed(Interval::UNBOUNDED)
                }
                _ => RangeRule::PiecewiseMonotonic,
            },
            result_name: "direction",
            constant_names: ["constant"; 2],
        }
    }

    pub(super) const fn unary(
        opcode: u8,
        name: &'static str,
        kernel: Unary,
        cost: f32,
        description: &'static str,
    ) -> Function {
        let kernel = Implementation::Unary(kernel);
        Function::new(
            opcode,
            name,
            &[TypeSet::Any],
            RETURNS_WIDEST,
            cost,
            kernel,
            description,
        )
    }

    pub(super) const fn binary(
        opcode: u8,
        name: &'static str,
        kernel: Binary,
        cost: f32,
        description: &'static str,
    ) -> Function {
        let kernel = Implementation::Binary(kernel);
        Function::new(
            opcode,
            name,
            &[TypeSet::Any, TypeSet::Any],
            RETURNS_WIDEST,
            cost,
            kernel,
            description,
        )
    }

    pub(super) const fn constant(
        opcode: u8,
        name: &'static str,
        value: f32,
        description: &'static str,
    ) -> Function {
        let value = Implementation::Constant(value);
        Function::new(opcode, name, &[], RETURNS_SCALAR, 0.0, value, description)
    }

    pub(super) const fn matrix(
        opcode: u8,
        name: &'static str,
        parameter_types: &'static [TypeSet],
        return_type: ReturnType,
        cost: f32,
        kernel: MatrixKernel,
        description: &'static str,
    ) -> Function {
        let kernel = Implementation::Matrix(kernel);
        Function::new(
            opcode,
            name,
            parameter_types,
            return_type,
            cost,
            kernel,
            description,
        )
        .in_extended_set()
    }

    pub(super) const fn selector(
        opcode: u8,
        name: &'static str,
        selector: Selector,
        description: &'static str,
    ) -> Function {
        let parameter_types: &[TypeSet] = match selector {
            Selector::Periodic => &[TypeSet::Constant, TypeSet::Any, TypeSet::Any],
            _ => &[TypeSet::Any; 2],
        };
        let return_type = match selector {
            Selector::Role(_) => ReturnType::Widest(Type::PerTensor),
            _ => RETURNS_WIDEST,
        };
        let select = Implementation::Select(selector);
        Function::new(
            opcode,
            name,
            parameter_types,
            return_type,
            0.0,
            select,
            description,
        )
        .in_extended_set()
    }

    pub(super) const fn with_parameter_names(mut self, names: [&'static str; 3]) -> Self {
        self.parameter_names = names;
        self
    }

    pub(super) const fn with_global_reduction(mut self) -> Self {
        self.is_global_reduction = true;
        self
    }

    pub(super) const fn in_explicit_set(mut self) -> Self {
        self.set = FunctionSet::Explicit;
        self
    }

    pub(super) const fn with_alias(mut self, alias: &'static str) -> Self {
        self.alias = Some(alias);
        self
    }

    pub(super) const fn with_operator(mut self, operator: &'static str) -> Self {
        self.operator = Some(operator);
        self
    }

    pub(super) const fn with_commutativity(mut self) -> Self {
        self.is_commutative = true;
        self
    }

    pub(super) const fn in_extended_set(mut self) -> Self {
        self.set = FunctionSet::Extended;
        self
    }

    pub(super) const fn with_export_templates(
        mut self,
        python: &'static str,
        latex: &'static str,
    ) -> Self {
        self.python_template = python;
        self.latex_template = latex;
        self
    }

    pub(super) const fn with_domain(mut self, low: f32, high: f32) -> Self {
        self.domain = Some(Interval::new(low, high));
        self
    }

    pub(super) const fn with_pole(mut self, pole: f32) -> Self {
        self.pole = Some(pole);
        self
    }

    pub(super) const fn with_range(mut self, low: f32, high: f32) -> Self {
        self.range_rule = RangeRule::Fixed(Interval::new(low, high));
        self
    }

    pub(super) const fn with_range_of_input(mut self) -> Self {
        self.range_rule = RangeRule::SameAsInput;
        self
    }

    pub(super) const fn with_result_name(mut self, name: &'static str) -> Self {
        self.result_name = name;
        self
    }

    pub(super) const fn with_constant_name(self, name: &'static str) -> Self {
        self.with_constant_names(name, name)
    }

    pub(super) const fn with_constant_names(
        mut self,
        first: &'static str,
        later: &'static str,
    ) -> Self {
        self.constant_names = [first, later];
        self
    }
}
