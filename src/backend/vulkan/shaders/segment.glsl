// What the kernels on rows of state are built for. A group has a thread for each row of a segment.
#define CACHE_TYPES_ONLY
#include "sums.glsl"
#include "types.glsl"
#include "state/read.glsl"

layout(local_size_x = GPU_SEGMENT) in;
layout(constant_id = 0) const uint KEY_TYPE = 0;
layout(constant_id = 1) const uint KEY_SIZE = 32;
layout(constant_id = 2) const uint QUERIES = 16; // That a group takes.
layout(constant_id = 3) const uint VALUE_TYPE = 0;
layout(constant_id = 4) const uint VALUE_SIZE = 32;

const uint THREADS = GPU_SEGMENT;
const uint KEY_OCTETS = (KEY_SIZE + GPU_UNIT - 1) / GPU_UNIT * 4; // With the zeros that pad a row.
const uint WIDTH = VALUE_SIZE <= 64 ? 64 : 128; // The columns of values that it takes at a time.
