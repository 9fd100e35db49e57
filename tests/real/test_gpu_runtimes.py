"""The CUDA back end against what the vendors publish: HIP's header, which comes with Triton, and
the real libraries, if CUDA_PATH or ROCM_PATH leads to them. No GPU is needed."""

import os
import subprocess
from importlib.metadata import files
from pathlib import Path

import pytest
from support.vendor_headers import calls, complaints

CONSTANTS = {
    "CUDA_NO_MEMORY": "hipErrorOutOfMemory",
    "CUDA_NOT_INITIALIZED": "hipErrorNotInitialized",
    "CUDA_NO_DEVICE": "hipErrorNoDevice",
    "CUDA_NOT_FOUND": "hipErrorNotFound",
    "CUDA_NOT_READY": "hipErrorNotReady",
    "CUDA_PEER_ENABLED": "hipErrorPeerAccessAlreadyEnabled",
    "UNTIMED": "hipEventDisableTiming",
    "FOR_ALL_DEVICES": "hipHostRegisterPortable",
    "INTEGRATED": "hipDeviceAttributeIntegrated",
    "MULTIPROCESSORS": "hipDeviceAttributeMultiprocessorCount",
    "PCI_BUS": "hipDeviceAttributePciBusId",
    "PCI_DEVICE": "hipDeviceAttributePciDeviceId",
    "PCI_DOMAIN": "hipDeviceAttributePciDomainID",
    "NON_BLOCKING": "hipStreamNonBlocking",
    "PORTABLE": "hipHostMallocPortable",
    "MAPPED": "hipHostMallocMapped",
    "THIS_THREAD": "hipStreamCaptureModeThreadLocal",
    "SHARED_WITH_DEVICES": "(hipHostMallocPortable | hipHostMallocMapped)",
    "COHERENT": "hipHostMallocCoherent",
    "ANY_DIRECTION": "hipMemcpyDefault",
}
LIBRARIES = [
    ("CUDA_PATH", "/usr/local/cuda", "lib*/stubs/libcuda.so", "libcuda.so.1"),
    ("ROCM_PATH", "/opt/rocm", "lib/libamdhip64.so.[67]", None),
]


def test_the_calls_constants_and_structs_are_hip_s():
    (header,) = (file for file in files("triton") if file.name == "hip_runtime_api.h")
    flags = ["-D__HIP_PLATFORM_AMD__", f"-I{header.locate().parents[1]}"]
    claims = ["LIES(hip_properties, architecture, hipDeviceProp_tR0600, gcnArchName)"]
    assert complaints(1, "hip/hip_runtime_api.h", flags, CONSTANTS, claims) == ""


@pytest.mark.parametrize("vendor", [0, 1], ids=["NVIDIA", "AMD"])
def test_the_real_library_has_every_call_and_cria_starts_with_it(cria, tiny, tmp_path, vendor):
    variable, usual, pattern, name = LIBRARIES[vendor]
    root = Path(os.environ.get(variable, usual))
    if not (library := next(root.glob(pattern), None)):
        pytest.skip(f"{root} has no {pattern}; set {variable}")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    assert set(calls(vendor)) <= set(listing.replace("@@", " ").split())

    (tmp_path / (name or library.name)).symlink_to(library)
    env = {"LD_LIBRARY_PATH": f"{tmp_path}:{library.parent}"}
    flags = "run", "-m", tiny("qwen3"), "-no-cnv", "-p", "abc", "-n", 8, "--temp", 0
    done = cria(*flags, env=env | {"LD_DEBUG": "files"})
    assert f"calling init: {tmp_path}" in done.stderr
    assert "warning" not in done.stderr and done.stdout == cria(*flags).stdout
