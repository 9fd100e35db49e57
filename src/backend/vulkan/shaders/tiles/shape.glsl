// A group multiplies LINES lines by a row group of at most ITEMS items, some units at a step. Each
// thread fetches one of those for a line, and for the item of that number if there is one.
layout(local_size_x_id = 0) in; // LINES for each unit of a step.
layout(constant_id = 1) const uint LINES = 128;
layout(constant_id = 2) const uint ITEMS = 64;
layout(constant_id = 3) const uint TYPE = 0;
const uint TILES = LINES / GPU_TILE;

// In the end, results pass through shared memory, for so many items at a time.
const uint RESULT_ITEMS = 32, RESULT_PITCH = LINES + 4, RESULT_WORDS = RESULT_ITEMS * RESULT_PITCH;
