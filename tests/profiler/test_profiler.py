import json

from support import backend

import proa as paddle
from proa import profiler
from proa._engine.ir import profile


def test_the_profiler_records_the_chosen_steps(tmp_path, capsys):
    ready, x = profiler.export_chrome_tracing(str(tmp_path)), paddle.to_tensor([1.0, 2.0])
    with backend("cpu"), profiler.Profiler(scheduler=(1, 3), on_trace_ready=ready) as running:
        for step in range(4):
            with profiler.RecordEvent(f"step {step}"):
                x = x.exp()
            running.step(8)
    [trace] = tmp_path.iterdir()
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event["name"] for event in events if event["name"].startswith("step")] == ["step 1", "step 2"]
    assert sum(event.get("cat") == "kernel" for event in events) == 2
    running.summary()
    assert "exp" in capsys.readouterr().out and running.step_info().endswith("samples/s") and profile.active is None
