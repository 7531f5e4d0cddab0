"""A bridge between a DICOM PACS and the gateway."""
