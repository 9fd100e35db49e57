# CPack runs this in place of packaging a build that would be slow on its users' GPUs.
message(FATAL_ERROR "This build lacks the shaders for Vulkan's cooperative matrices. Install "
                    "micromamba, or glslc 2024 or later, and run make deb again.")
