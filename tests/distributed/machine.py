"""A stand-in for NVIDIA's driver and for JAX's CUDA client, on a machine with some GPUs."""

import os
import types

import jax
from jaxlib import xla_client

from proa._engine.backends.xla import devices as xla


class Driver:
    def __init__(self, gpus, status=0):
        self.gpus, self.status = gpus, status

    def visible(self):
        shown = os.environ.get("CUDA_VISIBLE_DEVICES")
        return list(map(int, shown.split(","))) if shown else list(range(self.gpus))

    def cuInit(self, flags):
        return self.status

    def cuGetErrorString(self, status, text):
        text[0] = b"system has unsupported display driver / cuda driver combination"

    def cuDeviceGetCount(self, count):
        count[0] = len(self.visible())

    def cuDeviceGet(self, handle, number):
        handle[0] = self.visible()[number]

    def cuDeviceGetName(self, name, size, handle):
        name[0].value = b"Card %d" % handle

    def cuDeviceGetAttribute(self, value, attribute, handle):
        value[0] = {75: 8, 76: 6}[attribute]

    def cuDeviceTotalMem_v2(self, size, handle):
        size[0] = 80 << 30


def install(assign, gpus, status=0):
    """Returns what is known of the client, once it has started. `assign` is a `setattr`."""
    driver, client = Driver(gpus, status), types.SimpleNamespace(cards=None, options=None)

    def local_devices(backend):
        numbers = list(map(int, jax.config.values["jax_cuda_visible_devices"].split(",")))
        client.cards = [driver.visible()[number] for number in numbers]
        client.options = xla_client.generate_pjrt_gpu_plugin_options()
        return [types.SimpleNamespace(card=card, memory_stats=dict) for card in client.cards]

    assign(jax, "local_devices", local_devices)
    assign(xla, "_library", lambda: driver)
    assign(xla, "_visible", xla._visible.__wrapped__)
    assign(xla, "has_gpu_hardware", lambda: True)
    assign(xla, "has_plug_in", lambda: True)
    assign(xla, "opened", {})
    assign(xla, "failure", None)
    return client
