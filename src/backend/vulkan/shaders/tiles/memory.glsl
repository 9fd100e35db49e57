// Holds a step, and then the results.
shared uint memory[STEP_WORDS > RESULT_WORDS ? STEP_WORDS : RESULT_WORDS];
shared uint64_t outputs[ITEMS];

void put_quad(uint at, uvec4 words)
{
    UNROLLED (uint i = 0; i < 4; i++) memory[at + i] = words[i];
}
