"""`lungate release`."""

import click

from lungate_export.commands.release import comparing, copying, deploying, describing, log, upkeep

command = click.Group(
    help="Keep a site's model repository, and choose what its gateways serve.",
    commands=[
        copying.import_,
        copying.push,
        describing.list_,
        describing.card,
        comparing.compare,
        deploying.init,
        deploying.promote,
        deploying.rollback,
        deploying.canary,
        deploying.shadow,
        upkeep.prune,
        upkeep.reference,
        upkeep.plans_,
        log.log_,
    ],
)
