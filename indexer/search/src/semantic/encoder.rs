//! Runs a BERT encoder on the CPU, from either kind of weights.

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use rten::ModelOptions;
use rten_tensor::NdTensor;

use super::model::Fallible;

pub(super) enum Encoder {
    Onnx(Box<rten::Model>),
    Safetensors(Box<BertModel>),
}

impl Encoder {
    pub(super) fn onnx(weights: Vec<u8>) -> Fallible<Self> {
        Ok(Self::Onnx(ModelOptions::with_all_ops().prepack_weights(true).load(weights)?.into()))
    }

    pub(super) fn safetensors(weights: Vec<u8>, config: &Config) -> Fallible<Self> {
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        Ok(Self::Safetensors(Box::new(BertModel::load(weights, config)?)))
    }

    /// The tokens' vectors, one after another.
    pub(super) fn run(&self, tokens: &[u32]) -> Fallible<Vec<f32>> {
        match self {
            Self::Safetensors(bert) => {
                let ids = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
                Ok(bert.forward(&ids, &ids.zeros_like()?, None)?.flatten_all()?.to_vec1()?)
            }
            Self::Onnx(model) => {
                let shape = [1, tokens.len()];
                let inputs = [
                    ("input_ids", NdTensor::from_fn(shape, |[_, at]| tokens[at].cast_signed())),
                    ("attention_mask", NdTensor::full(shape, 1)),
                    ("token_type_ids", NdTensor::zeros(shape)),
                ];
                let taken = |(name, input): (_, NdTensor<i32, 2>)| {
                    Some((model.find_node(name)?, input.into()))
                };
                let output = *model.output_ids().first().ok_or("the model has no output")?;
                let inputs = inputs.into_iter().filter_map(taken).collect();
                let [states] = model.run_n(inputs, [output], None)?;
                Ok(NdTensor::<f32, 3>::try_from(states)?.into_data())
            }
        }
    }
}
