"""What the host says of NVIDIA's driver is what cuda.h says. tests/real has the same for HIP."""

from importlib.metadata import files

from support.vendor_headers import complaints

CONSTANTS = {
    "CUDA_NO_MEMORY": "CUDA_ERROR_OUT_OF_MEMORY",
    "CUDA_NOT_INITIALIZED": "CUDA_ERROR_NOT_INITIALIZED",
    "CUDA_NO_DEVICE": "CUDA_ERROR_NO_DEVICE",
    "CUDA_NOT_FOUND": "CUDA_ERROR_NOT_FOUND",
    "CUDA_NOT_READY": "CUDA_ERROR_NOT_READY",
    "CUDA_PEER_ENABLED": "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED",
    "UNTIMED": "CU_EVENT_DISABLE_TIMING",
    "FOR_ALL_DEVICES": "CU_MEMHOSTREGISTER_PORTABLE",
    "NATIVE_ATOMICS": "CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED",
    "SHARED_WITH_DEVICES": "(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)",
    "STUB_LIBRARY": "CUDA_ERROR_STUB_LIBRARY",
    "INTEGRATED": "CU_DEVICE_ATTRIBUTE_INTEGRATED",
    "MULTIPROCESSORS": "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
    "MAJOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "MINOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "NON_BLOCKING": "CU_STREAM_NON_BLOCKING",
    "PORTABLE": "CU_MEMHOSTALLOC_PORTABLE",
    "MAPPED": "CU_MEMHOSTALLOC_DEVICEMAP",
    "THIS_THREAD": "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL",
    "OVERLAP_ATTRIBUTE": "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION",
    "MOST_SHARED_ATTRIBUTE": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
}
STRUCTS = [
    "sizeof(CUuuid) == 16",
    "sizeof(cuda_attribute) == sizeof(CUlaunchAttribute)",
    "LIES(cuda_attribute, value, CUlaunchAttribute, value.programmaticStreamSerializationAllowed)",
    "LIES(cuda_configuration, threads, CUlaunchConfig, blockDimX)",
    "LIES(cuda_configuration, shared, CUlaunchConfig, sharedMemBytes)",
    "LIES(cuda_configuration, stream, CUlaunchConfig, hStream)",
    "LIES(cuda_configuration, attributes, CUlaunchConfig, attrs)",
    "LIES(cuda_configuration, n_attributes, CUlaunchConfig, numAttrs)",
]


def check(*claims):
    (header,) = (file for file in files("nvidia-cuda-runtime") if file.name == "cuda.h")
    return complaints(0, "cuda.h", [f"-I{header.locate().parent}"], CONSTANTS, claims)


def test_the_calls_constants_and_structs_are_the_header_s():
    assert check(*STRUCTS) == ""


def test_a_narrow_parameter_or_result_would_show():
    wrong = "(int (*)(uint64_t *, unsigned))0", "(int (*)(unsigned *, size_t))0"
    said = check(*(f"alike({type}, &cuMemAlloc_v2)" for type in wrong))
    assert said.count("error:") == 2
