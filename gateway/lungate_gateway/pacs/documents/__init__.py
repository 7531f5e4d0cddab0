"""A study's result as DICOM objects and as an HL7 message."""
