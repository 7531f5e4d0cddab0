"""`release push` and `release import`, through a real S3 server."""

import os

from lungate.releases.repository import Repository
from tests.kit.clusters import S3
from tests.kit.processes import lungate


def test_a_release_goes_through_a_bucket_whole(site, tmp_path, own_network):
    name, away = site.release().name, Repository(tmp_path / "away")
    away.root.mkdir()
    with S3(tmp_path / "minio") as s3:
        s3.put("models", {"readme": b""})

        def release(repository, *arguments, ok=True, **settings):
            env = os.environ | s3.env | settings
            return lungate("release", *arguments, "--repository", repository.root, env=env, ok=ok)

        assert "bucket does not exist" in release(site, "push", name, "s3://modles/releases", ok=False).stderr
        release(site, "push", name, "s3://models/releases")
        refused = release(away, "import", f"s3://models/releases/{name}", ok=False, AWS_SECRET_ACCESS_KEY="mistyped")
        assert f"s3://models/releases/{name} refused access: check the credentials" in refused.stderr
        release(away, "import", f"s3://models/releases/{name}")
    assert away.release().model_dump_json() == site.release().model_dump_json()
