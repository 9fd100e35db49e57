// A sum over the workgroup, in an order that owes nothing to the subgroup size.

shared float terms[gl_WorkGroupSize.x], subtotals[16];

float workgroup_sum(float term)
{
    const uint id = gl_LocalInvocationIndex;
    terms[id] = term;
    barrier();
    if (id < 16) {
        float sum = 0;
        for (uint i = 0; i < gl_WorkGroupSize.x; i += 16) sum += terms[i + id];
        subtotals[id] = sum;
    }
    barrier();
    float sum = 0;
    for (uint i = 0; i < 16; i++) sum += subtotals[i];
    return sum;
}
