//! A program as an ONNX graph. A value is the name of a tensor of doubles, rows × elements.

mod ensemble;
mod proto;

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use ndarray::ArrayView2;
use prost::Message;

use self::proto::{
    Attribute, DOUBLE, GraphProto, INT64, ModelProto, NodeProto, OperatorSet, STRING, Tensor,
    ValueInfo,
};
use super::program::{Binary, Comparison, Finished, Number, Output, Program, Unary, free_name};
use super::spellings::Spellings;
use super::trees::Node;
use crate::diagnostic::{Notices, Result, bail};
use crate::io::{element_name, quoted};

const ML: &str = "ai.onnx.ml";
const OPERATOR_SETS: [(&str, i64); 2] = [("", 17), (ML, 3)];
const IR_VERSION: i64 = 8;

#[derive(Default)]
pub(super) struct Graph {
    graph: GraphProto,
    /// By the name of a list's element: the list, its length, and the place in it.
    elements: HashMap<String, (String, usize, usize)>,
    names: usize,
}

impl Graph {
    pub fn new(lists: &[(String, usize)]) -> Self {
        let elements = lists.iter().flat_map(|(list, length)| {
            (0..*length).map(move |at| (element_name(list, at), (list.clone(), *length, at)))
        });
        Self { elements: elements.collect(), ..Self::default() }
    }

    /// A column's name is trimmed, so none is like this.
    fn next_name(&mut self) -> String {
        self.names += 1;
        format!(" step {}", self.names)
    }

    fn node(&mut self, operator: &str, inputs: &[&String], attribute: Vec<Attribute>) -> String {
        let (name, input) = (self.next_name(), inputs.iter().map(|&own| own.clone()).collect());
        let is_ml = ["LabelEncoder", "TreeEnsembleRegressor"].contains(&operator);
        let (op_type, domain) = (operator.into(), if is_ml { ML } else { "" }.into());
        self.graph.node.push(NodeProto {
            input,
            output: vec![name.clone()],
            op_type,
            attribute,
            domain,
        });
        name
    }

    fn step(&mut self, operator: &str, inputs: &[&String]) -> String {
        self.node(operator, inputs, Vec::new())
    }

    fn tensor(&mut self, dims: &[usize], tensor: Tensor) -> String {
        let (name, dims) = (self.next_name(), dims.iter().map(|&own| own as i64).collect());
        self.graph.initializer.push(Tensor { name: name.clone(), dims, ..tensor });
        name
    }

    fn matrix(&mut self, matrix: ArrayView2<'_, f64>) -> String {
        let double_data = matrix.iter().copied().collect();
        self.tensor(matrix.shape(), Tensor { data_type: DOUBLE, double_data, ..Tensor::default() })
    }

    fn integers(&mut self, values: impl Iterator<Item = usize>) -> String {
        let int64_data = Vec::from_iter(values.map(|own| own as i64));
        self.tensor(
            &[int64_data.len()],
            Tensor { data_type: INT64, int64_data, ..Tensor::default() },
        )
    }

    /// An operator that takes its axis, the elements', as an input.
    fn across(&mut self, operator: &str, of: &String) -> String {
        let axis = self.integers(1..2);
        self.step(operator, &[of, &axis])
    }

    fn cast(&mut self, value: &String, to: i32) -> String {
        self.node("Cast", &[value], vec![Attribute::of_int("to", to.into())])
    }

    /// A value of one element, as a plain vector of whole numbers.
    fn as_codes(&mut self, value: &String) -> String {
        let flat = self.across("Squeeze", value);
        self.cast(&flat, INT64)
    }

    fn input(&mut self, column: &str, kind: i32) -> String {
        let element = self.elements.get(column).cloned();
        let name = element.as_ref().map_or(column, |own| &own.0).to_owned();
        let info = ValueInfo::by_row(&name, kind, element.as_ref().map(|own| own.1));
        self.graph.input.extend((!self.graph.input.contains(&info)).then_some(info));
        match element {
            Some((_, _, at)) => self.pick(&name, at..at + 1),
            None => self.across("Unsqueeze", &name),
        }
    }

    /// An output's tensor, its element type, and any width.
    fn output(&mut self, output: Output<String>, refused: &String) -> (String, i32, Option<usize>) {
        let mut or = |value: &String, none: f64| {
            let none = self.constant(&[none]);
            self.when(refused, Comparison::Equal, 0.0, [value, &none])
        };
        match output {
            Output::Point(point, names) => (or(&point, f64::NAN), DOUBLE, Some(names.len())),
            Output::Number(number) => {
                let number = or(&number, f64::NAN);
                (self.across("Squeeze", &number), DOUBLE, None)
            }
            Output::Integer(code) => {
                let code = or(&code, -1.0);
                (self.as_codes(&code), INT64, None)
            }
            Output::Label(class, mut string_data) => {
                let class = or(&class, string_data.len() as f64);
                string_data.push(String::new());
                let dims = [string_data.len()];
                let labels = self
                    .tensor(&dims, Tensor { data_type: STRING, string_data, ..Tensor::default() });
                let class = self.as_codes(&class);
                (self.step("Gather", &[&labels, &class]), STRING, None)
            }
        }
    }
}

impl Program for Graph {
    type Value = String;
    const DIFFERENCES: &[&str] = &[
        "Each input is a column, with a double or a string for each row. A missing number is NaN, and a \
        missing string is empty or one of the model's marks for it.",
        "A row that fairmetric would refuse, as for an infinite number, a missing score or a group that \
        the model needs and does not know, gets the code -1, NaN and an empty prediction.",
        "A category is matched as it was spelled in training, in lower case, in upper case, with a first \
        capital, or with a final full stop. A number may also be padded with zeros, to 15 digits or to 6 \
        decimal places. Spaces around it are not trimmed.",
    ];

    fn number(&mut self, column: &str, _: &Spellings) -> Number<String> {
        let (cell, zero) = (self.input(column, DOUBLE), self.constant(&[0.0]));
        let is_present = self.step("Equal", &[&cell, &cell]);
        let is_missing = self.step("Not", &[&is_present]);
        let size = self.step("Abs", &[&cell]);
        Number {
            value: self.when(&size, Comparison::Less, f64::INFINITY, [&cell, &zero]),
            is_missing: self.cast(&is_missing, DOUBLE),
            is_unusable: self.flag(&size, Comparison::Equal, f64::INFINITY),
        }
    }

    fn category(&mut self, column: &str, spellings: &Spellings) -> String {
        let known = spellings.with_zeros().into_iter();
        let (keys, codes) = known.map(|(text, code)| (text, code as i64)).unzip();
        let attributes = vec![
            Attribute::of_strings("keys_strings", keys),
            Attribute::of_ints("values_int64s", codes),
            Attribute::of_int("default_int64", spellings.other as i64),
        ];
        let cell = self.input(column, STRING);
        let code = self.node("LabelEncoder", &[&cell], attributes);
        self.cast(&code, DOUBLE)
    }

    fn constant(&mut self, values: &[f64]) -> String {
        self.matrix(ArrayView2::from_shape((1, values.len()), values).expect("it is one row"))
    }

    fn unary(&mut self, step: Unary, of: &String) -> String {
        match step {
            Unary::Abs => self.step("Abs", &[of]),
            Unary::Exp => self.step("Exp", &[of]),
            Unary::Ln => self.step("Log", &[of]),
            Unary::Sqrt => self.step("Sqrt", &[of]),
            Unary::Square => self.step("Mul", &[of, of]),
        }
    }

    fn binary(&mut self, a: &String, step: Binary, b: &String) -> String {
        let operator = match step {
            Binary::Add => "Add",
            Binary::Subtract => "Sub",
            Binary::Multiply => "Mul",
            Binary::Divide => "Div",
        };
        self.step(operator, &[a, b])
    }

    fn choose(&mut self, how: Comparison, sides: [&String; 2], [yes, no]: [&String; 2]) -> String {
        let holds = match how {
            Comparison::Less => self.step("Less", &sides),
            Comparison::Equal => self.step("Equal", &sides),
        };
        self.step("Where", &[&holds, yes, no])
    }

    fn add_all(&mut self, values: &[String]) -> String {
        self.step("Sum", &Vec::from_iter(values))
    }

    fn join(&mut self, values: &[String]) -> String {
        self.node("Concat", &Vec::from_iter(values), vec![Attribute::of_int("axis", 1)])
    }

    fn pick(&mut self, from: &String, places: Range<usize>) -> String {
        let places = self.integers(places);
        self.node("Gather", &[from, &places], vec![Attribute::of_int("axis", 1)])
    }

    fn sum(&mut self, of: &String) -> String {
        self.across("ReduceSum", of)
    }

    fn least(&mut self, of: &String) -> [String; 2] {
        let place = self.node("ArgMin", &[of], vec![Attribute::of_int("axis", 1)]);
        [
            self.node("ReduceMin", &[of], vec![Attribute::of_ints("axes", vec![1])]),
            self.cast(&place, DOUBLE),
        ]
    }

    fn product(&mut self, of: &String, matrix: ArrayView2<'_, f64>) -> String {
        let matrix = self.matrix(matrix);
        // A runtime may fold a scale into a MatMul beside it, as a 32-bit float.
        self.step("Gemm", &[of, &matrix])
    }

    fn look_up(&mut self, code: &String, table: ArrayView2<'_, f64>) -> String {
        let (table, code) = (self.matrix(table), self.as_codes(code));
        self.step("Gather", &[&table, &code])
    }

    fn bin(&mut self, number: &String, edges: &[f64]) -> String {
        // No number is above the last edge, which keeps the list from being empty.
        let edges = self.constant(&[edges, &[f64::INFINITY]].concat());
        let are_below = self.step("Less", &[&edges, number]);
        let are_below = self.cast(&are_below, DOUBLE);
        self.sum(&are_below)
    }

    fn forests(&mut self, bins: &String, forests: &[Vec<Node>]) -> String {
        let sums = self.node("TreeEnsembleRegressor", &[bins], ensemble::attributes(forests));
        self.cast(&sums, DOUBLE)
    }

    fn finish(
        mut self,
        outputs: Vec<(String, Output<String>)>,
        refused: &String,
        notes: &[String],
        notices: &mut Notices,
    ) -> Result<Finished> {
        let mut taken = Vec::from_iter(self.graph.input.iter().map(|own| own.name.clone()));
        let (mut seen, inputs) = (HashSet::default(), taken.len());
        if let Some(name) = taken.iter().find(|&name| !seen.insert(name)) {
            bail!(Usage, "the model reads " (quoted(name)) " both as numbers and as text, which an ONNX "
                "input cannot be; export it as SQL");
        }
        for (name, output) in outputs {
            let (name, (value, kind, width)) =
                (free_name(&name, &taken, notices), self.output(output, refused));
            self.step("Identity", &[&value]);
            self.graph.node.last_mut().expect("it was just added").output = vec![name.clone()];
            self.graph.output.push(ValueInfo::by_row(&name, kind, width));
            taken.push(name);
        }
        // A runtime complains of tensors that nothing reads.
        let mut needed = HashSet::from_iter(taken.iter().cloned());
        self.graph.node.reverse();
        self.graph.node.retain(|node| {
            let is_needed = needed.contains(&node.output[0]);
            needed.extend(node.input.iter().filter(|_| is_needed).cloned());
            is_needed
        });
        self.graph.node.reverse();
        self.graph.initializer.retain(|tensor| needed.contains(&tensor.name));

        let sets =
            OPERATOR_SETS.map(|(domain, version)| OperatorSet { domain: domain.into(), version });
        let model = ModelProto {
            ir_version: IR_VERSION,
            producer_name: "fairmetric".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            doc_string: notes.join("\n"),
            graph: Some(GraphProto { name: "fairmetric".into(), ..self.graph }),
            opset_import: sets.into(),
        };
        let outputs = taken.split_off(inputs);
        Ok((model.encode_to_vec(), [taken, outputs]))
    }
}
