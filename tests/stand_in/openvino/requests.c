/* Inferences, and how they may go wrong. */
#include <string.h>
#include <unistd.h>

#include "shim.h"

int ov_infer_request_get_output_tensor_by_index(const void *request, size_t index, void **out);
int ov_infer_request_get_input_tensor_by_index(const void *request, size_t index, void **out);
int ov_tensor_get_element_type(const void *tensor, int *out);
int ov_tensor_get_shape(const void *tensor, shape *out);
int ov_shape_free(shape *sizes);

static void spoil(const void *tensor, const char *by, int time)
{
    int type;
    shape sizes;
    void *data;
    REAL(tensor_get_element_type)(tensor, &type);
    REAL(tensor_get_shape)(tensor, &sizes);
    REAL(tensor_data)(tensor, &data);
    for (int64_t row = 0; type == F32 && sizes.rank == 2 && row < sizes.dims[0]; row++) {
        const int64_t steps = strcmp(by, "row") == 0    ? row
                              : strcmp(by, "rows") == 0 ? sizes.dims[0] > 8 || sizes.dims[0] == 1
                                                        : time % 61;
        float *values = (float *)data + row * sizes.dims[1];
        for (int64_t i = 0; i < sizes.dims[1]; i++) values[i] *= 1 + (float)steps * 0x1p-22f;
    }
    REAL(shape_free)(&sizes);
}

/* Whether attention's mask, of [1, 1, rows, positions], shows the first of the earlier tiles. */
static bool sees_past(const void *request)
{
    bool sees = false;
    void *tensor, *data;
    for (size_t i = 0; !REAL(infer_request_get_input_tensor_by_index)(request, i, &tensor); i++) {
        shape sizes;
        REAL(tensor_get_shape)(tensor, &sizes);
        REAL(tensor_data)(tensor, &data);
        sees |= sizes.rank == 4 && sizes.dims[1] == 1 && *(float *)data == 0;
        REAL(shape_free)(&sizes);
        REAL(tensor_free)(tensor);
    }
    return sees;
}

EXPORTED int ov_infer_request_infer(void *request)
{
    static _Atomic int inferences;
    const int time = ++inferences;
    const char *by = control("ERRS_BY"), *flag = control("FAIL_WHILE");
    trace("infer", "");
    if (time == number("FAIL_INFER") || (flag && access(flag, F_OK) == 0))
        return fail("the device was told to fail");
    const int error = REAL(infer_request_infer)(request);
    if (by && strcmp(by, "past") == 0) by = sees_past(request) ? "rows" : NULL;
    void *tensor;
    for (size_t i = 0; by && !error; i++) {
        if (REAL(infer_request_get_output_tensor_by_index)(request, i, &tensor)) break;
        spoil(tensor, by, time);
        REAL(tensor_free)(tensor);
    }
    return error;
}
