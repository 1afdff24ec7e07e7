// Calibrates on a folder of images, and writes an int8 model.
//
// Usage: gjs -m quantize.js MODEL IMAGES PRESET OUT.onnx
import QCore from 'gi://QCore?version=1.0';

const [modelPath, images, preset, outPath] = ARGV;
const model = QCore.Model.load(modelPath);

const settings = QCore.Preprocess.new();
settings.set('preset', preset);
const [preprocess] = settings.resolve(model.get_preprocess(), model.get_input(0));
const preprocessor = QCore.Preprocessor.new(preprocess);

const quantizer = new QCore.Quantizer({platform: 'onnxruntime'});
const calibrator = QCore.Calibrator.new(model, null, 0, quantizer.get_needs());
const dataset = QCore.Dataset.open(images, null);
for (let i = 0; i < dataset.get_length(); i++)
    calibrator.push([preprocessor.run(QCore.Image.decode(dataset.read(i), true))], null);

const quantized = quantizer.run(calibrator.snapshot(preprocess));
QCore.Exporter.find('onnx', null).write(quantized, outPath, null);
print(`Calibrated on ${quantized.get_n_samples()} images`);
