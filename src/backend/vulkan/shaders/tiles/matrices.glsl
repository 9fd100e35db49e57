// A team is a subgroup, and its fragments are cooperative matrices.
//
// Which of their elements a thread has is not known. So factors are loaded as fragments too, with a
// pitch of 0: a line's for every item, and an item's for every line. Each word is read only once.
const uint TEAM = LANES;
uint team() { return subgroup(); }

#define LOADER(name, Matrix, pitch, order)                                                         \
    Matrix name(uint at)                                                                           \
    {                                                                                              \
        Matrix loaded;                                                                             \
        coopMatLoad(loaded, memory, at, pitch, gl_CooperativeMatrixLayout##order);                 \
        return loaded;                                                                             \
    }
LOADER(load_items, ItemCodes, ITEM_PITCH, RowMajor)
LOADER(load_lines, LineCodes, LINE_PITCH, ColumnMajor)
LOADER(for_every_item, Fragment, 0, RowMajor)
LOADER(for_every_line, Fragment, 0, ColumnMajor)

#define filled Fragment
#define multiply coopMatMulAdd

void store(Fragment x, uint at)
{
    coopMatStore(x, memory, at, RESULT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
}
