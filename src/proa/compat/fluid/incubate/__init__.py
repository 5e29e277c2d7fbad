"""What 1.x was still trying out, of which collective training is built."""

from proa._lib import paths as _paths

_paths.provide(
    __name__,
    {
        "data_generator": "proa.distributed.fleet.data_generator",
        "fleet fleet.base fleet.base.fleet_base fleet.collective": f"{__name__}._collective",
        "fleet.base.role_maker": f"{__name__}._collective proa.distributed.fleet",
        "fleet.parameter_server fleet.parameter_server.distribute_transpiler fleet.parameter_server.pslib "
        "fleet.parameter_server.distribute_transpiler.distributed_strategy": f"{__name__}._servers",
    },
)
