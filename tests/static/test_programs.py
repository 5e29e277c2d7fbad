"""Building and running programs: feeds, fetches, scopes, state and control flow."""

import copy

import numpy as np
import pytest

import proa
import proa.nn.functional as F
from proa import nn, optimizer, rand, static
from proa.static.nn import cond, while_loop

ONES = np.ones((2, 3), "float32")


def weight(value, name=None):
    return static.create_parameter([1], "float32", name, default_initializer=nn.initializer.Constant(value))


def test_a_name_imported_earlier_draws_anew_at_each_run(run):
    noise = rand([4])
    assert not np.array_equal(run(noise), run(noise))


def test_fetches_do_not_change_random_numbers(run):
    first, second = rand([4]), rand([4])
    proa.seed(1)
    both = run(first, second)
    proa.seed(1)
    np.testing.assert_array_equal(run(second)[0], both[1])


def test_a_program_seed_is_its_own_stream():
    noise, executor = rand([4]), static.Executor()
    static.default_main_program().random_seed = 3
    before = proa.get_rng_state()
    a, b, c = (executor.run(fetch_list=noise, scope=scope)[0] for scope in (None, None, static.Scope()))
    assert np.array_equal(a, c) and not np.array_equal(a, b) and proa.get_rng_state() == before


@pytest.mark.parametrize("read", [bool, float, int, np.array, lambda x: x.numpy(), lambda x: x.item(), "{:.2f}".format])
def test_reading_a_variable_gives_the_remedy(read):
    with pytest.raises(RuntimeError, match=r"fetch_list.*cond"):
        read(static.data("x", [1]) + 1)


@pytest.mark.parametrize(
    ("feed", "error", "message"),
    [
        ({}, ValueError, r"lacks x: float32\[-1, 3\]"),
        ({"x": np.ones((2, 4), "float32")}, ValueError, r"'x' takes the shape \[-1, 3\], but was fed \[2, 4\]"),
        ({"x": np.ones(3, "float32")}, ValueError, "'x' takes the shape"),
        ({"x": np.ones((2, 3))}, ValueError, "'x' takes float32, but was fed float64"),
        ({"x": "text"}, TypeError, "'x' is not numeric"),
    ],
)
def test_a_bad_feed_is_named(feed, error, message, run):
    y = static.data("x", [None, 3]) * 2
    run(y, x=ONES)
    with pytest.raises(error, match=message):
        run(y, **feed)


def test_feeds_and_fetches(run):
    x, unused = static.data("x", [None, 3]), static.data("unused", [1])
    y, _ = x * 2, unused + 1
    given = ONES.copy()
    (kept,) = static.Executor().run(feed={"x": given}, fetch_list=[x], return_numpy=False)
    given[:] = 7
    assert (kept + 1).numpy().tolist() == (ONES + 1).tolist()
    assert run(y.name, x=[[1, 2, 3]])[0].tolist() == [[2, 4, 6]]
    assert run(y + 1, **{y.name: ONES})[0].tolist() == (ONES + 1).tolist()
    with pytest.warns(UserWarning, match="typo"):
        run(y, x=kept, typo=ONES)
    with pytest.raises(ValueError, match="no variable named 'nothing'"):
        run("nothing")


def test_mistakes_are_reported_while_building():
    x = static.data("x", [None, 3])
    with pytest.raises(ValueError, match=r"\[-1, 3\]"):
        nn.Linear(4, 2)(x)
    with pytest.raises(ValueError, match="known only when the program runs"):
        x.unbind()
    with pytest.raises(TypeError, match="no fixed length"):
        len(x)
    with pytest.raises(RuntimeError, match="minimize"):
        x.sum().backward()
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="another program"):
        x + 1


def test_an_error_in_a_run_names_the_call_and_spares_the_weights(run):
    layer = nn.Linear(3, 2)
    loss = F.cross_entropy(layer(static.data("x", [None, 3])), static.data("y", [None], "int64"))
    optimizer.SGD(0.1).minimize(loss)
    run(loss, x=ONES, y=[0, 1])
    before = layer.weight.get_value().numpy()
    with pytest.raises(IndexError, match="5 is out of range") as caught:
        run(loss, x=ONES, y=[0, 5])
    assert "cross_entropy" in caught.value.__notes__[0] and __file__ in caught.value.__notes__[0]
    np.testing.assert_array_equal(layer.weight.get_value().numpy(), before)
    assert not proa.in_dynamic_mode() and np.isfinite(run(loss, x=ONES, y=[0, 1]))


def test_scopes_hold_their_own_weights_and_optimizer_state():
    w, executor = weight(1.0, "w"), static.Executor()
    optimizer.Momentum(0.5, 0.5).minimize(w.sum())
    with pytest.raises(RuntimeError, match="startup program"):
        executor.run()
    one, other = static.Scope(), static.Scope()
    for scope in (one, other):
        executor.run(static.default_startup_program(), scope=scope)
    seen = [executor.run(fetch_list=[w], scope=scope)[0].item() for scope in (one, one, other)]
    assert seen == [0.5, -0.25, 0.5]
    assert np.array(one.find_var("w_velocity_0").get_tensor()) == 1.5
    executor.run(static.default_startup_program(), scope=one)
    one.find_var("w").get_tensor().set(np.float32([3]), proa.CPUPlace())
    assert executor.run(fetch_list=["w"], scope=one)[0] == 2.5


def test_programs_share_parameters_by_name(run):
    with proa.utils.unique_name.guard():
        train = static.nn.fc(static.data("x", [None, 3]), 2)
    optimizer.SGD(1.0).minimize(train.sum())
    with static.program_guard(test := static.Program()), proa.utils.unique_name.guard():
        out = static.nn.fc(static.data("x", [None, 3]), 2)
    (before,) = run(train, x=ONES)
    np.testing.assert_allclose(run(out, program=test, x=ONES)[0], before - 8, rtol=1e-6)
    assert [param.name for param in test.all_parameters()] == ["fc_0.w_0", "fc_0.b_0"]
    with pytest.raises(ValueError, match="is taken"):
        weight(0, "fc_0.w_0")


def test_a_program_stays_open_after_minimize(run):
    w = weight(1.0)
    ops, _ = optimizer.SGD(0.25).minimize(w.sum())
    steps = static.create_global_var([1], 0, "int64", persistable=True)
    assert run(w) == [0.75]
    proa.increment(steps)
    proa.assign(w * 2, w)
    assert [run(w, steps) for _ in range(2)] == [[1, 1], [1.5, 2]]
    executor = static.Executor()
    assert executor.run(fetch_list=[steps], use_prune=True) == [3]
    assert executor.run(fetch_list=ops, use_prune=True) == [] and w.get_value().item() == 1.25


def test_variables_share_no_writes(run):
    x = static.data("x", [2, 3])
    flat = x.reshape([6])
    flat[0] = 9
    assert [array.ravel()[0] for array in run(x, flat, x=ONES)] == [1, 9]


def test_state_can_be_set_saved_and_loaded(run):
    layer = nn.Linear(3, 1)
    layer.weight.set_value(np.float32([[1], [2], [3]]))
    nn.initializer.Constant(4)(layer.bias)
    twin = copy.deepcopy(layer)
    x = static.data("x", [None, 3])
    loss, copied = layer(x).mean(), twin(x)
    opt = optimizer.Adam(0.1)
    opt.minimize(loss)
    assert run(loss, x=ONES) == [10] and run(copied, x=ONES)[0].tolist() == [[10], [10]]
    program = static.default_main_program()
    whole, own, slots = (
        program.state_dict(),
        {k: v.get_value() for k, v in layer.state_dict().items()},
        opt.state_dict(),
    )
    slots = {key: tensor.numpy() for key, tensor in slots.items()}
    expected = [run(loss, x=ONES * n) for n in (2, 3)]
    static.set_program_state(program, whole)
    assert [run(loss, x=ONES * n) for n in (2, 3)] == expected
    layer.set_state_dict(own)
    opt.set_state_dict(slots)
    assert [run(loss, x=ONES * n) for n in (2, 3)] == expected
    with pytest.raises(ValueError, match="cannot take a value of shape"):
        program.set_state_dict({layer.bias.name: np.zeros(2)})


def test_an_eager_layer_is_used_and_trained_in_place(run):
    proa.disable_static()
    layer = nn.Linear(3, 1)
    before = layer.weight.numpy()
    proa.enable_static()
    optimizer.SGD(1.0, layer.parameters()).minimize(layer(static.data("x", [None, 3])).sum())
    run(x=ONES)
    np.testing.assert_array_equal(layer.weight.numpy(), before - 2)


def test_gradients_of_gradients(run):
    x, label = static.data("x", [None]), static.data("label", [None])
    x.stop_gradient = False
    y = x**3 * label
    first, none = static.gradients(y, [x, label])
    (second,) = static.gradients(first, x, target_gradients=label)
    assert none is None and first.shape == [-1]
    assert run(first, second, x=[2], label=[5]) == [60, 300]


def test_append_backward_and_changed_gradients(run):
    a, b, frozen, unused = weight(2.0, "a"), weight(3.0), weight(1.0), weight(0.0)
    frozen.trainable = False
    pairs = static.append_backward((a * b * frozen).sum())
    assert [param.name for param, _ in pairs] == [a.name, b.name]
    assert run("a@GRAD", pairs[1][1]) == [3, 2]
    optimizer.SGD(1.0).apply_gradients([(param, grad * 2) for param, grad in pairs])
    assert run(a, b, unused) == [-4, -1, 0]


def test_each_backward_pass_stops_where_it_was_told_then(run):
    w = weight(2.0)
    inner = w * 3
    loss = (inner * w).sum()
    ((_, whole),) = static.append_backward(loss)
    ((_, named),) = static.append_backward(loss, no_grad_set={inner.name})
    inner.stop_gradient = True
    ((_, flagged),) = static.append_backward(loss)
    assert run(whole, named, flagged) == [12, 6, 6] and run(flagged) == [6]


def test_two_optimizers_train_their_own_parameters(run):
    a, b = weight(2.0), weight(3.0)
    loss = (a * b).sum()
    other = static.default_main_program().clone()
    optimizer.SGD(1.0).minimize(loss, parameters=[a])
    with static.program_guard(other):
        optimizer.SGD(1.0).minimize(loss, parameters=[b.name])
    assert [run(a, b), run(a, b, program=other), run(a, b)] == [[-1, 3], [-1, 4], [-5, 4]]


def test_the_executor_reads_the_rate_and_never_steps_it(run):
    w, scheduler = weight(0.0), optimizer.lr.StepDecay(1.0, 1, 0.5)
    optimizer.SGD(scheduler).minimize(w.sum())
    assert static.default_main_program().lr_scheduler is scheduler
    assert [run(w), run(w), scheduler.step(), run(w)] == [[-1], [-2], None, [-2.5]]


def test_cond_runs_and_trains_one_branch(run):
    x, a, b = static.data("x", [1]), weight(2.0), weight(3.0)
    count = static.create_global_var([1], 0, "int64")
    y, code = cond(x > 0, lambda: (x * a, 1), lambda: (x * b * proa.increment(count).astype("float32"), 2))
    optimizer.SGD(1.0).minimize(y.sum())
    assert run(y, code, a, b, count, x=[1]) == [2, 1, 1, 3, 0]
    assert run(y, code, a, b, count, x=[-1]) == [-3, 2, 1, 4, 1]


def test_while_loop_has_gradients_and_can_grow(run):
    n, w = static.data("n", [1], "int64"), weight(2.0)
    start = [proa.zeros([1], "int64"), proa.ones([1]), proa.zeros([0])]
    _, power, trail = while_loop(
        lambda i, *_: i < n, lambda i, p, trail: (proa.increment(i), p * w, proa.concat([trail, p])), start
    )
    ((_, grad),) = static.append_backward(power.sum())
    assert trail.shape == [-1]
    assert [array.tolist() for array in run(power, grad, trail, start[0], n=[3])] == [[8], [12], [1, 2, 4], [0]]
    assert run(power, grad, n=[0]) == [1, 0]


def test_switch_case_in_both_modes(run):
    def chosen(index):
        return static.nn.switch_case(index, {1: lambda: index + 10, 3: lambda: index + 30}, lambda: -index)

    result = chosen(static.data("i", [], "int64"))
    assert [run(result, i=i)[0] for i in (1, 3, 7)] == [11, 33, -7]
    proa.disable_static()
    assert [chosen(proa.to_tensor(i)).item() for i in (1, 3, 7)] == [11, 33, -7]
    assert while_loop(lambda i: i < 3, lambda i: i + 2, [proa.to_tensor(0)])[0].item() == 4


def test_bad_control_flow():
    x, inner = static.data("x", [1]), []
    with pytest.raises(ValueError, match="same structure"):
        cond(x > 0, lambda: (x, x), lambda: x)
    with pytest.raises(TypeError, match="one dtype"):
        cond(x > 0, lambda: x, lambda: x > 1)
    cond(x > 0, lambda: inner.append(x + 1))
    with pytest.raises(ValueError, match="inside a branch"):
        inner[0] + 1


def test_layers_as_functions(run):
    image, ids = static.data("image", [None, 2, 4, 4], "float64"), static.data("ids", [None, 2], "int64")
    features = static.nn.batch_norm(static.nn.conv2d(image, 3, 3), act="relu", moving_mean_name="mean")
    words = static.nn.embedding(ids, [5, 4], padding_idx=0, dtype="float64")
    out = static.nn.fc([features, words], 2, activation="softmax")
    accuracy = static.accuracy(out, ids[:, :1] * 0, k=2)
    feed = {"image": np.random.rand(3, 2, 4, 4), "ids": [[0, 1]] * 3}
    got = run(features, words, out, accuracy, "mean", program=static.CompiledProgram(out.block.program), **feed)
    *_, w0, w1, bias = (param.get_value().numpy() for param in out.block.program.all_parameters())
    scores = np.exp(got[0].reshape(3, -1) @ w0 + got[1].reshape(3, -1) @ w1 + bias)
    np.testing.assert_allclose(got[2], scores / scores.sum(1, keepdims=True), rtol=1e-12)
    assert got[0].min() == 0 and not got[1][:, 0].any() and got[3] == 1 and got[4].all()


def test_printing():
    x, w = static.data("x", [None, 3]), weight(1.0, "w")
    with static.name_scope("head"):
        y = cond(w > 0, lambda: x * w, lambda: x)
    optimizer.SGD(0.1).minimize(y.mean())
    assert str(static.default_main_program()).splitlines() == [
        "program:",
        "    data x: float32[-1, 3]",
        "    parameter w: float32[1]",
        "    gt_0.tmp_0: bool[1] = gt(w, 0)  # head",
        "    cond_0.tmp_0: float32[-1, 3] = cond(gt_0.tmp_0, block_0, block_1)  # head",
        "        block_0():",
        "            mul_0.tmp_0: float32[-1, 3] = mul(x, w)  # head",
        "            return [mul_0.tmp_0]",
        "        block_1():",
        "            return [x]",
        "    mean_0.tmp_0: float32[] = mean(cond_0.tmp_0)",
        "    w@GRAD: float32[1] = backward([mean_0.tmp_0], [w])",
        "    sgd([w], [w@GRAD])  # changes w",
    ]


def test_print_shows_values_that_are_not_fetched(run, capsys):
    static.Print(static.data("x", [1]) * 2, first_n=1, message="doubled")
    run(x=[21]), run(x=[4])
    shown = capsys.readouterr().out
    assert shown.count("doubled") == 1 and "[42.]" in shown


def test_a_loader_feeds_a_program(run):
    rows = proa.io.TensorDataset([np.arange(6, dtype="float32").reshape(6, 1)])
    total = static.data("x", [None, 1]).sum()
    assert [run(total, x=x)[0] for (x,) in proa.io.DataLoader(rows, batch_size=4)] == [6, 9]


def test_an_unknown_build_option_is_refused():
    strategy = static.BuildStrategy()
    strategy.fuse_bn_act_ops = True
    with pytest.raises(AttributeError, match="num_trainers"):
        strategy.num_trainers = 2
