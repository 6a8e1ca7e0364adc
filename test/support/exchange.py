"""Arrays of a library that has DLPack and nothing else."""


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class OnlyOldDLPack(OnlyDLPack):
    """From before capsules had versions."""

    def __dlpack__(self, stream=None):
        return self._array.__dlpack__()
