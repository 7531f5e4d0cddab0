"""Small archives, and the tables that are made from them."""

import io
import zipfile

from pyarrow import parquet

from tests.kit import forms


def film(number, **tags):
    """A small chest film, whose pixels and identifiers are its own."""
    own = {
        "SOPInstanceUID": f"1.2.{number}",
        "SeriesInstanceUID": f"1.3.{number}",
        "StudyInstanceUID": f"1.4.{number}",
        "StudyDate": "20240331",
        "PatientID": f"P{number}",
        "AccessionNumber": f"A{number}",
    }
    return forms.dicom(forms.enlarge(forms.sample(), (256, 256), seed=number), **own | tags)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def rows_of(table):
    return parquet.read_table(table).to_pylist()
