"""One prediction at batch 1, in float32, on proa's predictor, ONNX Runtime or OpenVINO.

    python predict.py export out                    # out/resnet50 and out/encoder, with random weights
    paddle2onnx --model_dir out --model_filename resnet50.json --params_filename resnet50.pdiparams \\
        --save_file out/resnet50.onnx
    python predict.py proa|onnxruntime|openvino out/resnet50 x=1,3,224,224

Any exported model will do. An input whose name ends in `ids` gets integers.
"""

import json
import os
import sys
import time

import numpy as np

THREADS = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))


def export(folder):
    import proa
    from proa import nn, vision
    from proa.static import InputSpec

    layer = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu")
    encoder = nn.Sequential(nn.Embedding(18000, 768), nn.LayerNorm(768), nn.TransformerEncoder(layer, 12))
    proa.jit.save(encoder, f"{folder}/encoder", [InputSpec([1, None], "int64", "ids")])
    proa.jit.save(vision.models.resnet50(), f"{folder}/resnet50", [InputSpec([1, 3, 224, 224], name="x")])


def on_proa(prefix):
    from proa import inference

    predictor = inference.create_predictor(inference.Config(prefix))

    def run(arrays):
        for name, array in arrays.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return run


def on_onnxruntime(prefix):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(f"{prefix}.onnx", options)
    return lambda arrays: session.run(None, arrays)


def on_openvino(prefix):
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
    request = openvino.Core().compile_model(f"{prefix}.onnx", "CPU", options).create_infer_request()
    return lambda arrays: request.infer(arrays).to_tuple()


def main(engine, prefix, *inputs):
    run, rng, arrays, times = globals()[f"on_{engine}"](prefix), np.random.default_rng(0), {}, []
    for name, shape in (given.split("=") for given in inputs):
        shape = list(map(int, shape.split(",")))
        arrays[name] = rng.integers(0, 1000, shape) if name.endswith("ids") else rng.random(shape, np.float32) + 0.5
    for _ in range(30):
        start, results, end = time.perf_counter(), run(arrays), time.perf_counter()
        times.append(end - start)
    print(json.dumps({"ms": round(min(times) * 1e3, 2), "mean_size": float(np.abs(results[0]).mean())}))


if __name__ == "__main__":
    export(sys.argv[2]) if sys.argv[1] == "export" else main(*sys.argv[1:])
