//! Runs an ONNX encoder on the CPU.

use rten::ModelOptions;
use rten_tensor::NdTensor;

use super::model::Fallible;

pub(super) struct Encoder(rten::Model);

impl Encoder {
    pub(super) fn load(weights: Vec<u8>) -> Fallible<Self> {
        Ok(Self(ModelOptions::with_all_ops().prepack_weights(true).load(weights)?))
    }

    /// The tokens' vectors, one after another.
    pub(super) fn run(&self, tokens: &[u32]) -> Fallible<Vec<f32>> {
        let (model, shape) = (&self.0, [1, tokens.len()]);
        let inputs = [
            ("input_ids", NdTensor::from_fn(shape, |[_, at]| tokens[at].cast_signed())),
            ("attention_mask", NdTensor::full(shape, 1)),
            ("token_type_ids", NdTensor::zeros(shape)),
        ];
        let taken =
            |(name, input): (_, NdTensor<i32, 2>)| Some((model.find_node(name)?, input.into()));
        let output = *model.output_ids().first().ok_or("the model has no output")?;
        let inputs = inputs.into_iter().filter_map(taken).collect();
        let [states] = model.run_n(inputs, [output], None)?;
        Ok(NdTensor::<f32, 3>::try_from(states)?.into_data())
    }
}
