/* The machines, and the reason for each rate. Rates are those that programs reach, not the makers'
 * peaks. "Llama" is llama.cpp's public scoreboard for Llama-2-7B in q4_0. A rate that cites it is
 * such that cria, on this clock, runs that model about as fast; bench/simulate.py shows both. An
 * estimate has no measurement behind it. */
#include "clock/clock.h"

#define GIB 1073741824.0

/* A Ryzen 9 7950X with 192 GiB of DDR5-5200 on two channels. */
#define DESKTOP                                                                                    \
    {                                                                                              \
        .cores = 16, .memory = 186 * GIB,                                                          \
        .bandwidth = 64e9, /* 77% of the peak, for the cores and the cards' copies together. */    \
            .integers = 195e9, /* cria's 140 on a Zen 4 core at 3.45 GHz, scaled to 4.8 GHz. */    \
            .floats = 70e9,    /* 16 a cycle, which cria's attention nearly reaches there. */      \
            .values = 4e9,     /* An estimate, as is the next. */                                  \
            .copies = 15e9,                                                                        \
    }

/* Two Xeons with 2 TiB. They only give orders, so these are rough estimates. */
#define SERVER                                                                                     \
    {                                                                                              \
        112, 2000 * GIB, 400e9, 100e9, 40e9, 2e9, 10e9                                             \
    }

/* Estimates, of the sizes that profilers usually show. */
#define DELAYS                                                                                     \
    {                                                                                              \
        .call = 1.5e-6,           /* To queue a copy, a mark or a graph. */                        \
            .dispatch = 0.15e-6,  /* For cria to work out, write down and hash one dispatch. */    \
            .capture = 10e-6,     /* To make a graph, for each kernel. */                          \
            .deal = 10e-9,        /* To deal out a layer, for each expert and each choice. */      \
            .start = 4e-6,        /* From a call's return until an idle card begins. */            \
            .copy = 3e-6,         /* Before a copy's first byte. */                                \
            .staged_copy = 12e-6, /* The same between cards, through the host. */                  \
            .follow = 3e-6, /* For a stream to go on, once the mark that it awaits is reached. */  \
            .job = 0.7e-6,  /* A barrier and a round trip to the cache, within a kernel. */        \
            .notice = 4e-6, /* For a thread that waits in the driver to see the card finish. */    \
            .wake = 30e-6,  /* For a sleeping thread to run. */                                    \
            .yield = 0.5e-6, .barrier = 2e-6, /* To start and end a run of the pool, */            \
            .doze = 1e-3,                     /* whose threads sleep after so long without one. */ \
    }

const machine_rates machines[] = {
    {"4090", 1,
     .card = {"GeForce RTX 4090", 89, 128, 23.5 * GIB, .bandwidth = 920e9, /* clpeak. */
              .integers = 130e12, /* Llama's prompts: 11,993 tokens a second. */
              .halves = 65e12,    /* An estimate: 80% of the peak with f32 sums. */
              .floats = 25e12,    /* cuBLAS. */
              .gap = 1.3e-6,      /* In a graph. */
              .ramp = 2e-6,       /* With the gap, what Llama's 186 tokens a second leave over. */
              .link = 25e9,       /* PCIe 4, 16 lanes: 80% of the peak. */
              .signal = 3e-6,     /* An estimate: a write and a read over PCIe. */
              .launch = 3e-6, .graph_node = 0.02e-6}, /* Estimates. */
     DESKTOP, DELAYS},
    /* A desktop's board gives two cards 8 lanes each, and they cannot reach each other. */
    {"xtx", 2,
     .card = {"Radeon RX 7900 XTX", 1100, 48, 23.5 * GIB,
              .bandwidth = 860e9, /* An estimate: 90% of the peak, as on the 4090. */
              .integers = 34e12,  /* Llama's prompts: 3,552 tokens a second. */
              .halves = 20e12,    /* An estimate: a third of the peak. */
              .floats = 10e12,    /* An estimate: a third of the peak. */
              .gap = 2.2e-6,      /* With the ramp, what Llama's 167 tokens a second leave over. */
              .ramp = 2e-6,
              .link = 14e9,   /* Half of rocm-bandwidth-test's 28.4 on 16 lanes of PCIe 4. */
              .signal = 3e-6, /* As on the 4090. */
              /* Estimates for RCCL through the host's memory. */
              .collective = 15e-6, .collective_step = 5e-6, .collective_rate = 9e9, .launch = 4e-6,
              .graph_node = 1e-6}, /* Estimates: HIP replays a graph on the host. */
     DESKTOP, DELAYS},
    /* It replies far faster than Llama, which reads at a third of its bandwidth. */
    {"h100", 8,
     .card = {"H100 SXM", 90, 132, 79 * GIB, .bandwidth = 3000e9, /* 90% of the peak. */
              .integers = 90e12,           /* Llama's prompts: 9,918 tokens a second. */
              .halves = 165e12,            /* FlashAttention-2, which has the same instructions. */
              .floats = 22e12,             /* An estimate: two thirds of the peak. */
              .gap = 1.3e-6, .ramp = 2e-6, /* As on the 4090. */
              .link = 55e9,                /* PCIe 5, 16 lanes: nvbandwidth. */
              .peer = 370e9,               /* NVLink: p2pBandwidthLatencyTest. */
              .signal = 2e-6,              /* An estimate. */
              /* nccl-tests take 6 µs for two cards, in a graph. The other two are estimates. */
              .collective = 5e-6, .collective_step = 1e-6, .collective_rate = 300e9, .launch = 3e-6,
              .graph_node = 0.02e-6},
     SERVER, DELAYS},
    {NULL},
};

machine_rates machine;
