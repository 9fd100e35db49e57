// Sinkhorn's iteration (cpu/op/sinkhorn.c). The job's constant is the size. A thread holds one
// entry of a square whose side is a power of two, and those outside the matrix hold 0.

// The sum, in order, of a line of the matrix: the entries from `first` on, `step` apart.
float sum_line(float x, uint first, uint step, uint size, uint side)
{
    float sum = 0;
    offer(x, side * side);
    ROLLED (uint at = 0; at < size; at += 4)
        UNROLLED (uint j = 0; j < 4; j++) sum += take(x, first + (at + j) * step, side * side);
    return sum;
}

void sinkhorn_job(gpu_sinkhorn_arguments a, Worker w)
{
    const uint size = w.constant, side = size > 8 ? 16 : size > 4 ? 8 : 4;
    const uint entry = thread() % (side * side), row = entry / side, column = entry % side;
    const bool inside = row < size && column < size;
    float x = inside ? FLOAT_AT(address_of(a.x, w.row), row * size + column) : -INFINITY;

    float peak = larger(x, -INFINITY);
    ROLLED (uint bit = side / 2; bit > 0; bit /= 2) peak = larger(across(peak, bit), peak);
    float sum = x = exponential(x - peak);
    ROLLED (uint bit = side / 2; bit > 0; bit /= 2) sum += across(sum, bit);
    x = inside ? divide(x, sum) + a.epsilon : 0;

    ROLLED (uint turn = 1; turn < 2 * a.iterations; turn++) {
        const bool down = turn % 2 == 1;
        sum = sum_line(x, down ? column : row * side, down ? side : 1, size, side);
        x = inside ? divide(x, sum + a.epsilon) : 0;
    }
    if (inside && thread() == entry) FLOAT_AT(address_of(a.y, w.row), row * size + column) = x;
}
