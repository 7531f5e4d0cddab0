"""The Compose file and the chart. What they would run in containers is run here, on loopback."""

import http.client
import json
import re
import shutil
import ssl
import tomllib
from contextlib import ExitStack

import pytest
import yaml

from lungate.channels import Tls
from lungate.client import Client
from lungate.inference.triton_server import TritonServer
from lungate_gateway.settings import load
from lungate_gateway.web.config import WebSettings
from tests.kit import forms
from tests.kit.needs import needs_program
from tests.kit.pacs import store
from tests.kit.processes import ROOT, Service, lungate, run, until

EVERYTHING = ["--set", "pacs.enabled=true,web.enabled=true,pacs.args={--callers=PACS}"]


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets", ".env"))
    needs_program("openssl")
    run(folder / "make-secrets")
    monkeypatch.setenv("PACS_CALLERS", "PACS")
    return folder


def compose_services(deploy):
    done = run(needs_program("docker-compose"), "--profile=*", "config", "--format=json", cwd=deploy)
    return json.loads(done.stdout)["services"]


def compose(deploy):
    """Each part's arguments, environment, and the secrets that it is given."""
    services = compose_services(deploy)
    return {
        name: (
            service.get("command"),
            service.get("environment", {}),
            [secret["source"] for secret in service.get("secrets", [])],
        )
        for name, service in services.items()
    }


def rendered(*options):
    return list(
        yaml.safe_load_all(
            run(needs_program("helm"), "template", "x", ROOT / "deploy/chart", *EVERYTHING, *options).stdout
        )
    )


def chart(deploy):
    parts = {}
    for pod in (
        each["spec"]["template"]["spec"] for each in rendered() if each["kind"] in ("Deployment", "StatefulSet")
    ):
        (container,) = pod["containers"]
        arguments = [
            each.replace("$(LOAD_KEY)", (deploy / "secrets/load.key").read_text()) for each in container["args"]
        ]
        environment = {each["name"]: each["value"] for each in container.get("env", []) if "value" in each}
        parts[container["name"]] = (
            arguments,
            environment,
            [item["key"] for item in pod["volumes"][-1]["secret"]["items"]],
        )
    return parts


@pytest.mark.parametrize("read", [compose, chart])
def test_the_commands_and_flags_work_together(read, deploy, start_triton, tmp_path, film):
    parts, addresses = read(deploy), {}

    def here(name):
        """Only places change: paths go under this test's folder, and addresses to loopback."""
        arguments, environment, secrets = parts[name]
        assert set(re.findall(r"/run/secrets/(\S+)", " ".join(arguments))) <= set(secrets)

        def move(text):
            text = re.sub(r"(^|=)/(models|state)", rf"\1{tmp_path}/\2", text).replace(
                "/run/secrets", str(deploy / "secrets")
            )
            return re.sub(r"(?:x-)?(triton|gateway):\d+", lambda found: addresses[found[1]], text).replace(
                "0.0.0.0", "127.0.0.1"
            )

        return [move(each) for each in arguments], {key: move(value) for key, value in environment.items()}

    parts.setdefault("release", compose(deploy)["release"])
    lungate(*here("release")[0])
    with ExitStack() as stack:
        flags = [flag for flag in here("triton")[0] if not flag.startswith(("--model-repository", "--allow-http"))]
        addresses["triton"] = stack.enter_context(start_triton(tmp_path / "models", *flags)).address
        running = {}
        for name in ("gateway", "pacs", "web"):
            arguments, environment = here(name)
            running[name] = stack.enter_context(Service(*arguments, env=environment))
            addresses[name] = running[name].address
            stack.callback(running[name].process.kill)  # no need to linger
        token, trusting = (deploy / "secrets/client.token").read_text().strip(), Tls(deploy / "secrets/ca.crt")
        with Client(addresses["gateway"], tls=trusting, token=token) as client:
            assert client.screen(film).scores
        assert store(running["pacs"].port, forms.dataset(forms.sample())) == 0
        until(lambda: running["pacs"].metric("lungate_pacs_worked_total", outcome="screened"))
        context = ssl.create_default_context(cafile=trusting.authority)
        page = http.client.HTTPSConnection(addresses["web"], context=context)
        page.request("GET", "/sign-in")
        assert "Secure" in page.getresponse().headers["Set-Cookie"]


def test_compose_builds_each_image_once_and_its_gpu_profile_stands_in_for_triton(deploy):
    services = compose_services(deploy)
    ours = [service for service in services.values() if service["image"].startswith("lungate")]
    built = sorted(service["image"] for service in ours if "build" in service)
    assert built == sorted({service["image"] for service in ours})
    gpu = services["triton-gpu"]
    assert (gpu["profiles"], gpu["networks"]["inference"]["aliases"]) == (["gpu"], ["triton"])
    assert gpu["command"] == services["triton"]["command"]
    assert gpu["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


def test_the_page_can_be_given_a_mail_password_and_its_other_settings(deploy, monkeypatch):
    (deploy / "secrets/smtp.password").write_text("secret")
    (deploy / ".env").write_text(
        "TRITON_LOAD_KEY=x\nSMTP_USER=lungate\nSMTP_PASSWORD_FILE=secrets/smtp.password\nWEB_KEEP_DAYS=30\n"
        "WEB_URL=https://clinic.test\nWEB_TIMEZONE=Asia/Tokyo\nWEB_TRUSTED_PROXIES=172.16.0.0/12\nWEB_CONTACT=IT\n"
    )
    _, environment, secrets = compose(deploy)["web"]
    for name, value in environment.items():
        monkeypatch.setenv(name, value.replace("/run/secrets", str(deploy / "secrets")))
    settings = load(WebSettings, "LUNGATE_WEB_", None, {})
    assert (settings.keep_days, settings.timezone.key, settings.smtp_ca) == (30, "Asia/Tokyo", None)
    assert settings.smtp_password_file.name in secrets

    pods = {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]
        for each in rendered("--set", "web.secretFiles={smtp.password}")
        if each["kind"] == "StatefulSet"
    }
    assert ["smtp.password" in str(pods[name]["volumes"]) for name in ("x-web", "x-pacs")] == [True, False]


def test_a_triton_pod_listens_only_with_its_models_loaded_and_a_damaged_one_does_not_stop_it(start_triton, site):
    (deployment,) = (e["spec"] for e in rendered() if (e["kind"], e["metadata"]["name"]) == ("Deployment", "x-triton"))
    assert deployment["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    arguments = deployment["template"]["spec"]["containers"][0]["args"]
    flags = [flag for flag in arguments if not flag.startswith(("--model-repository", "--allow-http", "--grpc-"))]
    *sound, damaged = site.graphs(site.release().models)
    damaged.file.write_bytes(b"damaged")
    with start_triton(site.root, *flags) as triton:
        server = TritonServer(triton.address, "127.0.0.1", None, "")
        assert all(map(server.has, sound))
        assert not server.has(damaged)


def test_the_chart_scales_and_is_locked_down():
    run(needs_program("helm"), "lint", "--strict", ROOT / "deploy/chart", *EVERYTHING)
    objects = {
        (each["kind"], each["metadata"]["name"]): each["spec"] for each in rendered("--set", "triton.tensorrt=true")
    }
    for name in ("x-gateway", "x-triton"):
        assert objects["Service", name]["clusterIP"] == "None"
        assert objects["HorizontalPodAutoscaler", name]["scaleTargetRef"]["name"] == name
        assert objects["PodDisruptionBudget", name]["selector"] == objects["Deployment", name]["selector"]
    for (_, name), pod in ((key, spec["template"]["spec"]) for key, spec in objects.items() if "template" in spec):
        assert pod["securityContext"]["runAsNonRoot"]
        assert {"readinessProbe", "livenessProbe"} <= pod["containers"][0].keys()
        assert all(rule["from"] for rule in objects["NetworkPolicy", name]["ingress"])
    assert objects["NetworkPolicy", "x-triton"]["ingress"][0]["from"] == [
        {"podSelector": objects["Deployment", "x-gateway"]["selector"]}
    ]
    triton = objects["Deployment", "x-triton"]["template"]["spec"]
    assert triton["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == 1
    planning = [*triton["initContainers"][0]["command"][1:-1], f"--repository={ROOT / 'model_repository'}"]
    assert "built in the Triton image" in lungate(*planning, ok=False).stderr


def test_the_images_run_as_no_root_and_name_real_commands_and_extras():
    text = (ROOT / "deploy/Dockerfile").read_text()
    assert [re.findall(r"^USER (\S+)", stage, re.MULTILINE) for stage in text.split("\nFROM ")[2:]] == [
        ["10001:10001"]
    ] * 2
    lungate(*json.loads(re.search(r"^CMD (.*)", text, re.MULTILINE)[1]), "--help")
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.search(r"whl\)\[(.*?)]", text)[1].split(",")) <= extras.keys()
