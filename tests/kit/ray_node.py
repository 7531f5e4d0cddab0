"""The `ray` command, for a node on loopback. Ray would find its own address by asking for a route to a public one."""

from ray._private import ray_constants, services
from ray.scripts.scripts import main

if __name__ == "__main__":
    ray_constants.ENABLE_RAY_CLUSTER = True  # only here: the variable that keeps Ray on loopback allows one node
    services.node_ip_address_from_perspective = lambda *_: "127.0.0.1"
    main()
