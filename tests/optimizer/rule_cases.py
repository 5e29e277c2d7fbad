"""Twenty steps of each optimizer, whose weights `rule_cases.json` holds. Paddle 3.3.1 writes that."""

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

nn, optimizer, regularizer = paddle.nn, paddle.optimizer, paddle.regularizer
# The class, its options, and whether the parameters are in groups.
CASES = [
    ("SGD", {}, False),
    ("SGD", {}, True),
    ("Momentum", {}, True),
    ("Momentum", {"use_nesterov": True}, False),
    ("ASGD", {"batch_num": 3}, False),
    ("Adagrad", {"initial_accumulator_value": 0.1}, True),
    ("Adadelta", {}, True),
    ("RMSProp", {}, False),
    ("RMSProp", {"centered": True}, True),
    ("Rprop", {}, False),
    ("Adam", {}, False),
    ("Adam", {"amsgrad": True}, True),
    ("AdamW", {}, False),
    ("AdamW", {}, True),
    ("Adamax", {}, True),
    ("NAdam", {}, True),
    ("RAdam", {}, True),
    ("Lamb", {}, False),
]


def trained(name, options, grouped):
    rng = np.random.default_rng(0)
    own = paddle.ParamAttr(learning_rate=1.0 if name == "Rprop" else 0.5, regularizer=regularizer.L1Decay(0.05))
    attrs = [None, None if grouped else own, paddle.ParamAttr(need_clip=False)]
    params = given = [paddle.create_parameter([2, 3], "float32", attr=attr) for attr in attrs]
    for param in params:
        param.set_value(rng.normal(size=(2, 3)).astype("float32"))
    if grouped:
        first = {"learning_rate": 0.3, "weight_decay": 0.02, "beta1": 0.8, "momentum": 0.5, "epsilon": 1e-3}
        given = [{"params": params[:1], "grad_clip": nn.ClipGradByValue(0.7), **first}, {"params": params[1:]}]
    decay = {} if name in ("Lamb", "Rprop") else {"weight_decay": 0.1}
    clip = nn.ClipGradByNorm(1.5) if grouped else nn.ClipGradByGlobalNorm(1.0)
    opt = getattr(optimizer, name)(learning_rate=0.05, parameters=given, grad_clip=clip, **decay, **options)
    for _ in range(20):
        noise = [paddle.to_tensor(rng.normal(size=(2, 3)).astype("float32")) for _ in params]
        sum((param * (param * 0.5 + shift)).sum() for param, shift in zip(params, noise)).backward()
        opt.step()
        opt.clear_grad()
    return params


if __name__ == "__main__":
    recorded.write(__file__, {str(case): trained(*case) for case in CASES})
