"""`lungate release`, in this process."""

from click.testing import CliRunner

from lungate.cli import lungate as cli


def release(site, *arguments, status=0):
    done = CliRunner().invoke(
        cli, ["release", *map(str, arguments), "--repository", str(site.root)], catch_exceptions=False
    )
    assert done.exit_code == status, done.output
    return done.output
