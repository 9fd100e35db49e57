// Shares a group's fragments among its teams, and writes out their totals.
//
// A team has some neighbouring lines, and every ACROSS-th fragment of the items, so that the teams
// are equally busy when a row group is part empty. Two TEAM_TILES halve its reads of the items.
const uint TEAMS = UNITS * LINES / TEAM;
const uint DOWN = TEAMS < TILES / TEAM_TILES ? TEAMS : TILES / TEAM_TILES, ACROSS = TEAMS / DOWN;
const uint OWN_ITEMS = (ITEMS / M + ACROSS - 1) / ACROSS, OWN_LINES = LINES / N / DOWN;

Fragment totals[OWN_ITEMS][OWN_LINES];

#define EACH_ELEMENT(i) UNROLLED (int i = 0; i < totals[0][0].length(); i++)
#define EACH_OWN_LINE(l) UNROLLED (uint l = 0; l < OWN_LINES; l++)
#define EACH_OWN_ITEM(n) UNROLLED (uint n = 0; n < OWN_ITEMS; n++)

uint first_line(uint l) { return (team() % DOWN * OWN_LINES + l) * N; }
uint first_item(uint n) { return (n * ACROSS + team() / DOWN) * M; }

// In shared memory a gate's meet up's, and each thread takes one row.
void put_results(const Share mine)
{
    const uint rows = LINES >> a.paired, own = thread() & rows - 1;
    const uint line = (own / GPU_TILE << a.paired) * GPU_TILE + own % GPU_TILE;
    const uint up = line + GPU_TILE * a.paired, row = row_of_line(mine, TILES, line);
    const Adjustment of_line = adjustment_of(mine, TILES, line),
                     of_up = adjustment_of(mine, TILES, up);
    ROLLED (uint first = 0; first < mine.count; first += RESULT_ITEMS) {
        EACH_OWN_ITEM (n)
            if (first_item(n) - first < RESULT_ITEMS)
                EACH_OWN_LINE (l)
                    store(totals[n][l], (first_item(n) - first) * RESULT_PITCH + first_line(l));
        barrier();
        const uint count = row < a.matrices[0].rows ? min(mine.count - first, RESULT_ITEMS) : 0;
        ROLLED (uint i = (thread() << a.paired) / LINES; i < count; i += UNITS << a.paired)
            put_result(outputs[first + i], row,
                       adjusted(of_line, uintBitsToFloat(memory[i * RESULT_PITCH + line])),
                       adjusted(of_up, uintBitsToFloat(memory[i * RESULT_PITCH + up])));
        barrier();
    }
}
