/* The machines, and the reason for each rate. Rates are those that programs reach, not the makers'
 * peaks. "Llama" is llama.cpp's public scoreboard for Llama-2-7B in q4_0. A rate that cites it is
 * such that cria, on this clock, runs that model as fast, or up to a fifth faster;
 * bench/simulate.py shows both. An estimate has no measurement behind it. */
#include <string.h>

#include "clock/clock.h"

/* A Ryzen 9 7950X with 192 GiB of DDR5-5200 on two channels. */
static const host_rates desktop = {
    .cores = 16,
    .memory = 186 * GIB,
    .bandwidth = 64e9, /* 77% of the peak, for the cores and the cards' copies together. */
    .integers = 195e9, /* cria's 140 on a Zen 4 core at 3.45 GHz, scaled to 4.8 GHz. */
    .floats = 70e9,    /* Nearly 16 a cycle, which cria's attention reaches there. */
    .values = 4e9,     /* An estimate, as is the next. */
    .copies = 15e9,
};

/* Two Xeons with 2 TiB. They only give orders, so these are rough estimates. */
static const host_rates server = {112, 2000 * GIB, 400e9, 100e9, 40e9, 2e9, 10e9};

static const card_rates rtx_4090 = {
    .name = "GeForce RTX 4090",
    .architecture = 89,
    .multiprocessors = 128,
    .memory = 23.5 * GIB,
    .bandwidth = 920e9,    /* clpeak. */
    .integers = 130e12,    /* Llama's prompts: 11,993 tokens a second. */
    .halves = 65e12,       /* An estimate: 80% of the peak with f32 sums. */
    .floats = 25e12,       /* PyTorch's large products. */
    .gap = 1.3e-6,         /* In a graph. */
    .ramp = 2e-6,          /* Llama's replies: 186 tokens a second. */
    .link = 25e9,          /* 16 lanes of PCIe 4: 80% of the peak. */
    .signal = 3e-6,        /* An estimate: a write and a read over PCIe. */
    .launch = 3e-6,        /* An estimate, */
    .graph_node = 0.02e-6, /* as is this. */
};

/* A desktop's board gives two cards 8 lanes each, and they cannot reach each other. */
static const card_rates rx_7900_xtx = {
    .name = "Radeon RX 7900 XTX",
    .architecture = 1100,
    .multiprocessors = 48,
    .memory = 23.5 * GIB,
    .bandwidth = 860e9, /* An estimate: 90% of the peak, as on the 4090. */
    .integers = 34e12,  /* Llama's prompts: 3,552 tokens a second. */
    .halves = 20e12,    /* An estimate: a third of the peak, */
    .floats = 10e12,    /* as is this. */
    .gap = 2.2e-6,      /* With the next, Llama's replies: 167 tokens a second. */
    .ramp = 2e-6,
    .link = 14e9,        /* Half of rocm-bandwidth-test's 28.4 on 16 lanes of PCIe 4. */
    .signal = 3e-6,      /* As on the 4090. */
    .collective = 15e-6, /* These three are estimates for RCCL through the host's memory. */
    .collective_step = 5e-6,
    .collective_rate = 9e9,
    .launch = 4e-6,     /* An estimate, */
    .graph_node = 1e-6, /* as is this: HIP replays a graph on the host. */
};

/* It replies far faster than Llama, which reads at a third of its bandwidth. */
static const card_rates h100 = {
    .name = "H100 SXM",
    .architecture = 90,
    .multiprocessors = 132,
    .memory = 79 * GIB,
    .bandwidth = 3000e9, /* An estimate: 90% of the peak. */
    .integers = 90e12,   /* Llama's prompts: 9,918 tokens a second. */
    .halves = 165e12,    /* An estimate: a third of the peak, which takes other instructions. */
    .floats = 22e12,     /* An estimate: two thirds of the peak. */
    .gap = 1.3e-6,       /* This and the next are as on the 4090. */
    .ramp = 2e-6,
    .link = 55e9,       /* 16 lanes of PCIe 5: nvbandwidth. */
    .peer = 370e9,      /* NVLink: p2pBandwidthLatencyTest. */
    .signal = 2e-6,     /* An estimate. */
    .collective = 5e-6, /* With the next, the 6 µs that nccl-tests take for two cards. */
    .collective_step = 1e-6,
    .collective_rate = 300e9, /* An estimate: 80% of NVLink's. */
    .launch = 3e-6,           /* This and the next are as on the 4090. */
    .graph_node = 0.02e-6,
};

/* Estimates, of the sizes that profilers usually show. */
static const delays usual_delays = {
    .call = 1.5e-6,       /* To queue a copy or a mark. */
    .dispatch = 0.15e-6,  /* For cria to work out, write down and hash one dispatch. */
    .capture = 10e-6,     /* To make a graph, for each kernel. */
    .deal = 10e-9,        /* To deal out a layer, for each expert and each choice. */
    .start = 4e-6,        /* From a call's return until an idle card begins. */
    .copy = 3e-6,         /* Before a copy's first byte. */
    .staged_copy = 12e-6, /* The same between cards, through the host. */
    .follow = 3e-6,       /* For a stream to go on, once the mark that it awaits is reached. */
    .job = 0.7e-6,        /* A barrier and a round trip to the cache, within a kernel. */
    .notice = 4e-6,       /* For a thread that waits in the driver to see the card finish. */
    .wake = 30e-6,        /* For a sleeping thread to run. */
    .yield = 0.5e-6,      /* One turn of a spin. */
    .barrier = 2e-6,      /* To start and end a run of the pool, */
    .doze = 1e-3,         /* whose threads sleep after so long without one. */
};

machine_rates machine;

bool choose_machine(const char *name)
{
    const machine_rates all[] = {
        {"4090", 1, rtx_4090, desktop, usual_delays},
        {"xtx", 2, rx_7900_xtx, desktop, usual_delays},
        {"h100", 8, h100, server, usual_delays},
    };
    for (size_t i = 0; i < CRIA_COUNT(all); i++)
        if (strcmp(all[i].name, name) == 0) machine = all[i];
    return machine.name;
}
