"""The hooks and the table behind `flops`, which published code imports."""

import proa as paddle
from proa import nn


def test_counting_hooks(monkeypatch, capsys):
    counting, layer = paddle.hapi.dynamic_flops, nn.Linear(3, 2)
    for name in ("total_ops", "total_params"):
        layer.register_buffer(name, paddle.zeros([1], "int64"))
    for hook in (counting.register_hooks[nn.Linear], counting.count_parameters, counting.count_io_info):
        layer.register_forward_post_hook(hook)
    layer(paddle.ones([5, 3]))
    found = [buffer.tolist() for buffer in (layer.total_ops, layer.total_params, layer.input_shape, layer.output_shape)]
    assert found == [[30], [8], [5, 3], [5, 2]]
    monkeypatch.setitem(counting.register_hooks, nn.Tanh, lambda m, x, y: m.total_ops.fill_(7))
    assert paddle.flops(nn.Sequential(nn.Linear(3, 2), nn.Tanh()), [5, 3]) == 37
    table = paddle.hapi.static_flops.Table(["Name", "Shape"])
    table.add_row(["fc", [5, 2]])
    table.print_table()
    assert "fc    [5, 2]" in capsys.readouterr().out
