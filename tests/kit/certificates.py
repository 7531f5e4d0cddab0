"""Certificates for servers and callers on loopback."""

from lungate.channels import Tls


def issue(folder, name, authority):
    files = Tls(*(folder / f"{name}.{ending}" for ending in ("ca", "crt", "key")))
    certificate = authority.issue_cert("127.0.0.1", "localhost", common_name=name)
    authority.cert_pem.write_to_path(files.authority)
    certificate.cert_chain_pems[0].write_to_path(files.certificate)
    certificate.private_key_pem.write_to_path(files.key)
    return files
