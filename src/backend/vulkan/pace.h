/* Foresees how long a submission will take. Drivers reset a GPU that spends 2 s on one, or drop its
 * work without a word, and a desktop stands still long before that. */
#pragma once

#include "backend/driver.h"

#define CRIA_SUBMISSION_SECONDS 0.1 /* What is aimed at. */

enum { CRIA_BILL_ITEMS = 24 };

/* How quickly one kernel gets through its load. */
typedef struct cria_speed {
    double per_second, most;
    bool is_near; /* It has once taken about as long as was foreseen. */
} cria_speed;

/* The load that a submission puts on each kernel. It starts as zeros. */
typedef struct cria_bill {
    struct cria_bill_item {
        cria_speed *speed;
        double load;
    } items[CRIA_BILL_ITEMS];
    int count;
} cria_bill;

/* In multiply-adds. Groups stand for all the work that nobody counts. */
double cria_load(uint64_t multiplies, uint64_t bytes, uint64_t groups);

cria_speed cria_first_speed(cria_device_kind kind); /* That of the slowest such GPU. */
cria_speed cria_copy_speed(void);

double cria_bill_seconds(const cria_bill *bill);
/* The load that can still be added at that speed. */
double cria_bill_room(const cria_bill *bill, const cria_speed *speed);
bool cria_bill_add(cria_bill *bill, cria_speed *speed, double load); /* False if it is full. */

/* Corrects the speeds by the time that it really took, or 0 if that is unknown. */
void cria_bill_settle(const cria_bill *bill, double seconds);
