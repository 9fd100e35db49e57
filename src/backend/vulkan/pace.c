#include "backend/vulkan/pace.h"

#include <math.h>

/* GPUs do from 10 to 300 multiply-adds while they read a byte. The speeds make up the rest. */
enum { BYTE_LOAD = 32, GROUP_LOAD = 4096 };

/* Less time than this says more of a driver's delays than of any kernel. */
static const double TELLING_SECONDS = 2e-3;

/* A speed rises by so much at once, until it is near. After that it doubles only with so much time
 * spent, since slices may be quick just because their groups have nothing to do. */
static const double LEAP = 4, DOUBLING_SECONDS = 0.2;

/* It falls by no more than this at once, since another program may have held the GPU. */
static const double PLUNGE = 1.0 / 16;

double cria_load(uint64_t multiplies, uint64_t bytes, uint64_t groups)
{
    return (double)multiplies + BYTE_LOAD * (double)bytes + GROUP_LOAD * (double)groups;
}

/* A tenth of the peak of the smallest that have Vulkan 1.2: two units of RDNA 2, and a GT 1030. */
cria_speed cria_first_speed(cria_device_kind kind)
{
    if (kind == CRIA_DEVICE_SOFTWARE) return (cria_speed){INFINITY}; /* Nothing resets it. */
    return (cria_speed){kind == CRIA_DEVICE_DISCRETE ? 6e10 : 2e10, INFINITY};
}

/* The next copy may cross a narrow link, however quick the last was. */
cria_speed cria_copy_speed(void)
{
    return (cria_speed){BYTE_LOAD * 1e9, BYTE_LOAD * 4e9};
}

static double seconds_of(const struct cria_bill_item *item)
{
    return item->load / item->speed->per_second;
}

double cria_bill_seconds(const cria_bill *bill)
{
    double seconds = 0;
    for (int i = 0; i < bill->count; i++) seconds += seconds_of(&bill->items[i]);
    return seconds;
}

static int find(const cria_bill *bill, const cria_speed *speed)
{
    int i = 0;
    while (i < bill->count && bill->items[i].speed != speed) i++;
    return i;
}

double cria_bill_room(const cria_bill *bill, const cria_speed *speed)
{
    if (find(bill, speed) == CRIA_BILL_ITEMS) return 0;
    return (CRIA_SUBMISSION_SECONDS - cria_bill_seconds(bill)) * speed->per_second;
}

bool cria_bill_add(cria_bill *bill, cria_speed *speed, double load)
{
    const int i = find(bill, speed);
    if (i == CRIA_BILL_ITEMS) return false;
    if (i == bill->count) bill->items[bill->count++] = (struct cria_bill_item){speed};
    bill->items[i].load += load;
    return true;
}

/* Only the sum is measured. The kernel that was to take longest gets the whole correction, and the
 * others a part of it, by their shares. */
void cria_bill_settle(const cria_bill *bill, double seconds)
{
    const double foreseen = cria_bill_seconds(bill), ratio = foreseen / seconds;
    double longest = 0;
    if (foreseen == 0 || seconds == 0 || CRIA_MAX(foreseen, seconds) < TELLING_SECONDS) return;
    for (int i = 0; i < bill->count; i++) longest = CRIA_MAX(longest, seconds_of(&bill->items[i]));
    for (const struct cria_bill_item *item = bill->items; item < bill->items + bill->count;
         item++) {
        cria_speed *speed = item->speed;
        const double share = seconds_of(item) / longest;
        speed->is_near |= share == 1 && ratio < LEAP;
        const double rise = speed->is_near ? exp2(seconds / DOUBLING_SECONDS) : LEAP;
        const double factor = pow(CRIA_MAX(CRIA_MIN(ratio, rise), PLUNGE), share);
        speed->per_second = CRIA_MIN(speed->per_second * factor, speed->most);
    }
}
