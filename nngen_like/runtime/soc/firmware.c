/* Serves a host over the UART with the C driver. docs/streams.md has the protocol. */
#include <generated/csr.h>
#include <generated/mem.h>
#include <liblitedram/sdram.h>
#include <stdio.h>
#include <system.h>

#include "accel_driver.h"

/* A tensor within a frame. The last has no name, and begins at the frame's end. */
struct part {
    const char *name;
    uint32_t start, bytes;
};

/* The build puts the design here. */

enum { PATIENCE_MS = 250, CYCLES_A_MS = CONFIG_CLOCK_FREQUENCY / 1000, RECEIVED = 2, LINE = 64 };

static uint8_t *const memory = (uint8_t *)MAIN_RAM_BASE;
static uint8_t *const inbox = (uint8_t *)MAIN_RAM_BASE + (ACCEL_MEMORY_BYTES + LINE - 1) / LINE * LINE;
static accel_device device;
static accel_status opened = ACCEL_DAMAGED_PARAMETERS;
static uint16_t checksum;

/* LiteX's code tells of its progress, which the host must not take for an answer. */
static FILE nowhere = FDEV_SETUP_STREAM(NULL, NULL, NULL, 0);
FILE *const stdout = &nowhere;
int printf(const char *format, ...) { return !format; }

static uint32_t read_register(void *base, uint32_t offset) { return ((volatile uint32_t *)base)[offset / 4]; }

static void write_register(void *base, uint32_t offset, uint32_t value) {
    ((volatile uint32_t *)base)[offset / 4] = value;
}

static uint32_t milliseconds(void *context) {
    timer0_uptime_latch_write(1);
    return (uint32_t)(timer0_uptime_cycles_read() / CYCLES_A_MS);
}

static void invalidate(void *context, void *start, size_t bytes) { flush_cpu_dcache(); }

/* The cache writes through. A read from DRAM comes back only after the writes before it. */
static void flush(void *context, void *start, size_t bytes) {
    flush_cpu_dcache();
    (void)((volatile uint8_t *)start)[bytes - 1];
}

/* CRC-16, of the polynomial 0x1021. */
static uint16_t with_byte(uint16_t sum, uint8_t byte) {
    unsigned top = sum >> 8 ^ byte;
    top ^= top >> 4;
    return (uint16_t)(sum << 8 ^ top << 12 ^ top << 5 ^ top);
}

/* 0 if the host falls silent. */
static int receive(uint8_t *data, uint32_t bytes) {
    uint16_t sum = checksum;
    while (bytes--) {
        if (uart_rxempty_read())
            for (const uint32_t start = milliseconds(NULL); uart_rxempty_read();)
                if (milliseconds(NULL) - start > PATIENCE_MS) return 0;
        sum = with_byte(sum, *data++ = (uint8_t)uart_rxtx_read());
        uart_ev_pending_write(RECEIVED);
    }
    checksum = sum;
    return 1;
}

static void send(const void *data, uint32_t bytes) {
    for (const uint8_t *byte = data; bytes--; byte++) {
        while (uart_txfull_read()) {}
        uart_rxtx_write(*byte);
        checksum = with_byte(checksum, *byte);
    }
}

static void send_word(uint32_t word) { send(&word, 4); }

static uint32_t frame_bytes(const struct part *part) {
    while (part->name) part++;
    return part->start;
}

static accel_status open_device(uint32_t bytes) {
    const accel_hooks hooks = {(void *)ACCELERATOR_BASE, read_register, write_register, milliseconds, flush, invalidate};
    return accel_open(&device, &hooks, memory, ACCEL_MEMORY_BYTES, MAIN_RAM_BASE, inbox, bytes);
}

static accel_status run_frame(void) {
    accel_status status = opened;
    for (const struct part *part = inputs; part->name && !status; part++)
        status = accel_set_stored(&device, part->name, inbox + part->start, part->bytes);
    if (!status) status = accel_run(&device, (uint32_t)(MOST_CYCLES / CYCLES_A_MS) + 10);
    for (const struct part *part = outputs; part->name && !status; part++)
        status = accel_get_stored(&device, part->name, inbox + part->start, part->bytes);
    return status;
}

/* 0 if there is no answer. */
static int serve(uint8_t command) {
    uint32_t bytes;
    if (command == 'H') {
        send_word(read_register((void *)ACCELERATOR_BASE, DESIGN_HASH_OFFSET));
    } else if (command == 'P' && receive((uint8_t *)&bytes, 4) && bytes <= INBOX_BYTES && receive(inbox, bytes)) {
        send_word(opened = open_device(bytes));
    } else if (command == 'S' && receive(inbox, frame_bytes(inputs))) {
        send_word(run_frame());
        send_word(device.counters.cycles);
        send(inbox, frame_bytes(outputs));
    } else {
        return 0;
    }
    return 1;
}

int main(void) {
    sdram_init();
    for (uint8_t command;;) {
        if (!receive(&command, 1)) continue;
        checksum = 0xffff;
        if (serve(command)) send((const uint8_t[]){checksum >> 8, checksum & 0xff}, 2);
    }
}
