import sys

import pytest

import proa as paddle


@pytest.mark.skipif(sys.platform not in ("linux", "win32"), reason="other systems have no statistics")
def test_memory_statistics():
    before = paddle.device.memory_allocated()
    held = b"1" * 2**26
    assert paddle.device.max_memory_allocated() > before + len(held) // 2 < paddle.device.memory_allocated()


def test_streams_and_events():
    device, stream = paddle.device, paddle.device.Stream()
    with device.stream_guard(stream):
        assert device.current_stream() is stream
    assert device.current_stream() is not stream
    with pytest.raises(RuntimeError, match="enable_timing=True"):
        stream.record_event().elapsed_time(stream.record_event())
