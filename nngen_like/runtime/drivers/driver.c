/* The header describes the interface. */
#include "accel_driver.h"

#include <float.h>
#include <string.h>

/* Nested loops visit the elements in the model's order. A stride counts stored elements, without padding. */
struct loop {
    uint32_t size, stride;
};

/* The table has the inputs, the outputs, and then each extern's operands and result, or a ragged design's lengths. */
struct tensor {
    const char *name;
    uint32_t count, address, bytes, bits, stored_bits, row, padded_row;
    uint32_t table, table_bytes; /* the room in memory for its table from the parameter file */
    int is_signed, loop_count;
    const struct loop *loops;
};

/* Whole rows of elements, and the bytes that hold them. They have the same numbers in both orders. */
struct span {
    uint32_t first, count, address, bytes;
};

/* A tensor's table has these counts, then the grids, and then the limits. Each has one, or one for each channel. */
struct counts {
    uint32_t grids, limits, expects_large;
};

struct grid {
    double scale;
    int64_t zero_point;
};

/* Values are expected from low to high. One is outside if it is beyond that by the margin, and far by the reach. */
struct limits {
    double low, high, margin, reach;
};

/* Of some of an input's values. */
struct tally {
    double least, most, low, high;
    uint32_t outside, far_out, fractions;
};

struct call {
    uint32_t opcode;
    unsigned first_operand, result;
};

/* The values of an output, kept at `address` for an input of the next run. */
struct state {
    unsigned input, output;
    uint32_t address, count;
};

typedef accel_layer layer;

/* A register that moves an input or an output. */
struct base {
    uint32_t offset, address;
};

/* The build puts the design here. */

enum { FOOTER_BYTES = 24, COUNTS_BYTES = 16, GRID_BYTES = 16, LIMITS_BYTES = 32, ENOUGH_VALUES = 8, RESET_MS = 1000 };

/* The parameter file holds IEEE doubles, which some small processors lack. */
typedef char double_has_64_bits[sizeof(double) == 8 ? 1 : -1];

/* Orders accesses to memory against those to the core. On Arm, the usual barriers do so only among processors. */
static void barrier(void) {
#if defined(__GNUC__) && (defined(__aarch64__) || (defined(__arm__) && __ARM_ARCH >= 7))
    __asm__ volatile("dsb sy" ::: "memory");
#elif defined(__GNUC__) && defined(__riscv)
    __asm__ volatile("fence iorw, iorw" ::: "memory");
#elif defined(__GNUC__) && !defined(__arm__)
    __sync_synchronize();
#endif
}

static uint32_t get(const accel_device *device, uint32_t offset) {
    const uint32_t value = device->hooks.read_register(device->hooks.context, offset);
    barrier(); /* results are read only after the register has said that they are there */
    return value;
}

static void put(const accel_device *device, uint32_t offset, uint32_t value) {
    barrier();
    device->hooks.write_register(device->hooks.context, offset, value);
}

static uint32_t now(const accel_device *device) { return device->hooks.milliseconds(device->hooks.context); }

static void flush(const accel_device *device, uint32_t address, size_t bytes) {
    if (device->hooks.flush) device->hooks.flush(device->hooks.context, device->memory + address, bytes);
}

static uint64_t little_endian(const volatile uint8_t *data, unsigned bytes) {
    uint64_t value = 0;
    while (bytes--) value = value << 8 | data[bytes];
    return value;
}

/* Uncached memory can fault on the unaligned accesses that memcpy and memset may make. */
static void copy(volatile uint8_t *target, const uint8_t *source, size_t bytes) {
    for (uint32_t word; bytes >= 4 && !(((uintptr_t)target | (uintptr_t)source) % 4); bytes -= 4) {
        memcpy(&word, source, 4);
        *(volatile uint32_t *)(volatile void *)target = word;
        target += 4, source += 4;
    }
    while (bytes--) *target++ = *(const volatile uint8_t *)source++;
}

static double double_at(const uint8_t *data) {
    const uint64_t bits = little_endian(data, 8);
    double value;
    memcpy(&value, &bits, 8);
    return value;
}

static struct counts counts_at(const uint8_t *table) {
    return (struct counts){(uint32_t)little_endian(table, 4), (uint32_t)little_endian(table + 4, 4),
                           (uint32_t)little_endian(table + 8, 4)};
}

static struct grid grid_at(const uint8_t *table, uint32_t channel) {
    const uint8_t *data = table + COUNTS_BYTES + channel * GRID_BYTES;
    return (struct grid){double_at(data), (int64_t)little_endian(data + 8, 8)};
}

static struct limits limits_at(const uint8_t *table, uint32_t channel) {
    const uint8_t *data = table + COUNTS_BYTES + counts_at(table).grids * GRID_BYTES + channel * LIMITS_BYTES;
    return (struct limits){double_at(data), double_at(data + 8), double_at(data + 16), double_at(data + 24)};
}

/* As zlib's. Half a byte at a time keeps the table small. */
static uint32_t checksum(const uint8_t *data, size_t bytes) {
    uint32_t table[16], sum = 0xffffffffu;
    for (uint32_t n = 0; n < 16; n++) {
        table[n] = n;
        for (int bit = 0; bit < 4; bit++) table[n] = table[n] >> 1 ^ (table[n] & 1 ? 0xedb88320u : 0);
    }
    while (bytes--) {
        sum ^= *data++;
        sum = sum >> 4 ^ table[sum & 15];
        sum = sum >> 4 ^ table[sum & 15];
    }
    return ~sum;
}

/* The place of a stored element in the model's order. */
static uint32_t model_index(const struct tensor *tensor, uint32_t stored) {
    uint32_t index = 0;
    for (int n = 0; n < tensor->loop_count; n++)
        index = index * tensor->loops[n].size + stored / tensor->loops[n].stride % tensor->loops[n].size;
    return index;
}

/* Where a stored element begins, in bits from the tensor's start. */
static uint64_t first_bit(const struct tensor *tensor, uint32_t stored) {
    return ((uint64_t)(stored / tensor->row) * tensor->padded_row + stored % tensor->row) * tensor->stored_bits;
}

/* Rounds ties to even and saturates, without the maths library. */
static int64_t quantize(const struct tensor *tensor, double steps, int64_t zero_point) {
    const unsigned magnitude_bits = tensor->bits - (unsigned)tensor->is_signed;
    const int64_t high = magnitude_bits > 62 ? INT64_MAX : ((int64_t)1 << magnitude_bits) - 1;
    const int64_t low = tensor->is_signed ? -high - 1 : 0;
    if (steps >= (double)high - (double)zero_point) return high;
    if (steps <= (double)low - (double)zero_point) return low;
    const int64_t whole = (int64_t)steps;
    const double rest = steps < 0 ? (double)whole - steps : steps - (double)whole;
    const int rounds_away = rest > 0.5 || (rest >= 0.5 && whole % 2 != 0);
    return whole + (steps < 0 ? -rounds_away : rounds_away) + zero_point;
}

/* The inputs and the outputs have two places, so that one frame's are used while another's run. */
static uint32_t address_of(const accel_device *device, const struct tensor *tensor) {
    const int is_output = tensor >= tensors + ACCEL_INPUTS && tensor < tensors + ACCEL_INPUTS + ACCEL_OUTPUTS;
    const uint32_t offset = device->serving >= 0 ? device->run_at : is_output ? device->outputs_at : device->inputs_at;
    return tensor->address + (tensor->address < ACCEL_FRAME_BYTES ? offset : 0);
}

static struct span whole(const accel_device *device, unsigned number) {
    return (struct span){0, tensors[number].count, address_of(device, &tensors[number]), tensors[number].bytes};
}

#ifdef ACCEL_SEQUENCES
/* The sequences from `first` up to `end`. The table describes a padded batch, whose first rows these share. */
static struct span sequences(const accel_device *device, unsigned number, unsigned first, unsigned end) {
    const struct tensor *tensor = &tensors[number];
    const uint32_t count = tensor->count / (ACCEL_SEQUENCES * ACCEL_LONGEST), bytes = tensor->bytes / ACCEL_CAPACITY;
    const uint32_t start = device->starts[first], tokens = device->starts[end] - start;
    return (struct span){start * count, tokens * count, tensor->address + start * bytes, tokens * bytes};
}
#define IN_USE(device, number) sequences(device, number, 0, ACCEL_SEQUENCES)
#else
#define IN_USE(device, number) whole(device, number)
#endif

/* Its number among the `count` tensors from `first`, or ACCEL_TENSORS. */
static unsigned find(const char *name, unsigned first, unsigned count) {
    for (unsigned n = first; n < first + count; n++)
        if (!strcmp(name, tensors[n].name)) return n;
    return ACCEL_TENSORS;
}

static accel_status store(accel_device *device, unsigned number, struct span span, const float *values, size_t count) {
    const struct tensor *tensor = &tensors[number];
    const uint8_t *table = device->memory + tensor->table;
    const uint32_t channels = counts_at(table).grids;
    uint8_t *data = device->memory + address_of(device, tensor), *start = device->memory + span.address;
    if (count != span.count) return ACCEL_WRONG_COUNT;
    for (uint32_t n = 0; n < count; n++)
        if (values[n] != values[n]) return ACCEL_NOT_A_NUMBER;
    for (volatile uint8_t *byte = start; byte < start + span.bytes; byte++) *byte = 0;
    for (uint32_t channel = 0; channel < channels; channel++) {
        const struct grid grid = grid_at(table, channel);
        for (uint32_t n = span.first + channel; n < span.first + span.count; n += channels) {
            const uint64_t bit = first_bit(tensor, n);
            const double steps = (double)values[model_index(tensor, n) - span.first] / grid.scale;
            uint64_t code = (uint64_t)quantize(tensor, steps, grid.zero_point);
            code = (code & UINT64_MAX >> (64 - tensor->stored_bits)) << bit % 8;
            for (uint8_t *byte = data + bit / 8; code; code >>= 8) *byte++ |= (uint8_t)code;
        }
    }
    if (count) flush(device, span.address, span.bytes);
    return ACCEL_OK;
}

static void invalidate(const accel_device *device, struct span span) {
    if (span.count && device->hooks.invalidate)
        device->hooks.invalidate(device->hooks.context, device->memory + span.address, span.bytes);
}

static int64_t integer_at(const accel_device *device, const struct tensor *tensor, uint32_t stored) {
    const uint64_t bit = first_bit(tensor, stored), mask = UINT64_MAX >> (64 - tensor->bits);
    const uint8_t *data = device->memory + address_of(device, tensor) + bit / 8;
    const uint64_t code = little_endian(data, (tensor->stored_bits + 7) / 8) >> bit % 8 & mask;
    return tensor->is_signed && code > mask / 2 ? -(int64_t)(mask - code) - 1 : (int64_t)code;
}

static int overwrites_outputs(const accel_device *device) {
    return device->is_running && device->serving < 0 && device->run_at == device->outputs_at;
}

static accel_status fetch(accel_device *device, unsigned number, struct span span, float *values, size_t count) {
    const struct tensor *tensor = &tensors[number];
    const uint8_t *table = device->memory + tensor->table;
    const uint32_t channels = counts_at(table).grids;
    if (count != span.count) return ACCEL_WRONG_COUNT;
    if (overwrites_outputs(device)) return ACCEL_OUT_OF_TURN;
    invalidate(device, span);
    for (uint32_t channel = 0; channel < channels; channel++) {
        const struct grid grid = grid_at(table, channel);
        for (uint32_t n = span.first + channel; n < span.first + span.count; n += channels) {
            const int64_t integer = integer_at(device, tensor, n);
            values[model_index(tensor, n) - span.first] = (float)((double)(integer - grid.zero_point) * grid.scale);
        }
    }
    return ACCEL_OK;
}

static double smaller(double a, double b) { return a < b ? a : b; }

static double larger(double a, double b) { return a > b ? a : b; }

/* Of the channels from `first` up to `end`, among those that have limits. */
static struct tally tally_of(const struct tensor *tensor, const uint8_t *table, struct span span, const float *values,
                             uint32_t first, uint32_t end) {
    const uint32_t channels = counts_at(table).limits;
    struct tally tally = {DBL_MAX, -DBL_MAX, DBL_MAX, -DBL_MAX, 0, 0, 0};
    for (uint32_t channel = first; channel < end; channel++) {
        const struct limits limits = limits_at(table, channel);
        tally.low = smaller(tally.low, limits.low);
        tally.high = larger(tally.high, limits.high);
        for (uint32_t n = span.first + channel; n < span.first + span.count; n += channels) {
            const double value = (double)values[channels > 1 ? model_index(tensor, n) - span.first : n - span.first];
            const double excess = larger(limits.low - value, value - limits.high);
            tally.least = smaller(tally.least, value);
            tally.most = larger(tally.most, value);
            tally.outside += excess > limits.margin;
            tally.far_out += excess > limits.reach;
            tally.fractions += larger(value, -value) < 0x1p23 && value != (double)(int32_t)value;
        }
    }
    return tally;
}

static int is_a_quarter(uint32_t part, uint32_t count) { return part >= ENOUGH_VALUES && part > count / 4; }

static accel_status refuse(accel_device *device, const struct tensor *tensor, int channel, struct tally tally) {
    device->misfit = (accel_misfit){tensor->name, channel, tally.least, tally.most, tally.low, tally.high};
    return ACCEL_OUT_OF_RANGE;
}

/* The Python driver's RangeCheck, for one sample. */
static accel_status check_range(accel_device *device, const struct tensor *tensor, struct span span,
                                const float *values) {
    const uint8_t *table = device->memory + tensor->table;
    const struct counts counts = counts_at(table);
    if (device->allow_out_of_range || !counts.limits || !span.count) return ACCEL_OK;
    const struct tally all = tally_of(tensor, table, span, values, 0, counts.limits);
    const int is_enough = span.count >= ENOUGH_VALUES;
    const double peak = larger(-all.least, all.most);
    if (is_enough && peak == 0) return ACCEL_OK; /* a black frame, or silence */
    const int is_flat = is_enough && all.most <= all.least + (all.high - all.low) / 8;
    const uint32_t rows = span.count / counts.limits;
    for (uint32_t channel = 0; channel < counts.limits; channel++) {
        const struct tally one = counts.limits > 1 ? tally_of(tensor, table, span, values, channel, channel + 1) : all;
        if (one.far_out > rows / 2 || is_a_quarter(is_flat ? one.far_out : one.outside, rows))
            return refuse(device, tensor, counts.limits > 1 ? (int)channel : -1, one);
    }
    const int is_far = all.far_out > 3 && all.far_out > span.count / 32;
    const int is_outside = !is_flat && is_a_quarter(all.outside, span.count);
    const int is_unit_scaled = is_enough && all.fractions && all.least < all.most && peak <= (all.least < 0 ? 3 : 1);
    if (is_far || is_outside || (counts.expects_large && is_unit_scaled)) return refuse(device, tensor, -1, all);
    return ACCEL_OK;
}

static accel_status store_input(accel_device *device, unsigned number, struct span span, const float *values,
                                size_t count) {
    accel_status status = store(device, number, span, values, count);
    if (status == ACCEL_OK) status = check_range(device, &tensors[number], span, values);
    device->is_set[number] = status == ACCEL_OK;
    return status;
}

/* Walks the tables of a parameter file, and copies them to `memory` unless that is NULL. Gives their end, or NULL. */
static const uint8_t *read_tables(const uint8_t *data, size_t bytes, uint64_t format, uint8_t *memory) {
    /* In format 1 a table was one grid, so it lacks these counts. */
    static const uint8_t one_grid[COUNTS_BYTES] = {1};
    const size_t counts_bytes = format == 1 ? 0 : COUNTS_BYTES;
    for (const struct tensor *tensor = tensors; tensor < tensors + ACCEL_TENSORS; tensor++) {
        if (bytes < counts_bytes) return NULL;
        const uint8_t *head = counts_bytes ? data : one_grid;
        const struct counts counts = counts_at(head);
        const uint64_t rest = (uint64_t)counts.grids * GRID_BYTES + (uint64_t)counts.limits * LIMITS_BYTES;
        if (!counts.grids || counts_bytes + rest > bytes || COUNTS_BYTES + rest > tensor->table_bytes) return NULL;
        if (memory) {
            copy(memory + tensor->table, head, COUNTS_BYTES);
            copy(memory + tensor->table + COUNTS_BYTES, data + counts_bytes, (size_t)rest);
        }
        data += counts_bytes + (size_t)rest;
        bytes -= counts_bytes + (size_t)rest;
    }
    return data;
}

#ifdef ACCEL_TAIL_FLOATS
/* The tail's constants are built into this file, and retraining may have changed them. */
static int has_this_tail(const uint8_t *graphs, const uint8_t *end) {
    for (unsigned n = 0; end - graphs >= 4 && little_endian(graphs, 4) <= (uint64_t)(end - graphs - 4); n++) {
        const size_t bytes = (size_t)little_endian(graphs, 4);
        if (n == ACCEL_TAIL_GRAPH) return checksum(graphs + 4, bytes) == ACCEL_TAIL_HASH;
        graphs += 4 + bytes;
    }
    return 0;
}
#endif

static void store_weights(accel_device *device, const uint8_t *weights) {
    if (device->is_running) accel_reset(device);
    copy(device->memory + ACCEL_WEIGHTS_ADDRESS, weights, ACCEL_WEIGHT_BYTES);
    memset(device->is_set, 0, sizeof device->is_set);
    device->known = device->inputs_at = device->outputs_at = 0;
    /* All of it: a dirty line left by the memory's last user could later overwrite a result. */
    flush(device, 0, ACCEL_MEMORY_BYTES);
}

static accel_status use_memory(accel_device *device, void *memory, size_t bytes, uint64_t bus_address) {
    const uint64_t highest = ((uint64_t)1 << ACCEL_ADDRESS_BITS) - ACCEL_MEMORY_BYTES;
    if (!memory || bytes < ACCEL_MEMORY_BYTES || bus_address % ACCEL_BUS_BYTES || bus_address > highest)
        return ACCEL_BAD_MEMORY;
    device->memory = (uint8_t *)memory;
    device->bus_address = (uint32_t)bus_address;
    return ACCEL_OK;
}

/* Another program may have loaded its bitstream, or died in a run. */
static accel_status take_core(accel_device *device) {
    if (get(device, REG_DESIGN_HASH) != ACCEL_DESIGN_HASH) return ACCEL_WRONG_BITSTREAM;
    return get(device, REG_BUSY) ? accel_reset(device) : ACCEL_OK;
}

/* Waits for an extern, or gives the opcode 0 at the end of the run. */
static accel_status next_opcode(accel_device *device, uint32_t timeout_ms, uint32_t *opcode) {
    const accel_hooks *hooks = &device->hooks;
    for (const uint32_t start = now(device);;) {
        /* The time and the interrupt come first, so that whatever happens after the look is still noticed. */
        const uint32_t elapsed = now(device) - start;
        if (hooks->wait_for_interrupt) put(device, REG_INTERRUPT_IAR, ACCEL_INTERRUPT_CAUSES);
        *opcode = get(device, REG_EXTERN_SEND);
        if (*opcode || !get(device, REG_BUSY)) return ACCEL_OK;
        if (elapsed >= timeout_ms) return ACCEL_TIMEOUT;
        if (hooks->wait_for_interrupt) hooks->wait_for_interrupt(hooks->context, timeout_ms - elapsed);
    }
}

static accel_status serve_until_idle(accel_device *device, uint32_t timeout_ms) {
    for (unsigned number = 0;; number++) {
        uint32_t opcode;
        const accel_status status = next_opcode(device, timeout_ms, &opcode);
        if (status != ACCEL_OK || !opcode) return status;
        if (opcode != calls[number].opcode) return ACCEL_UNEXPECTED_EXTERN;
        device->serving = (int)number;
        const int failed = device->hooks.serve_extern(device->hooks.context, device, number);
        device->serving = -1;
        if (failed) return ACCEL_EXTERN_FAILED;
        put(device, REG_EXTERN_RECV, 1);
    }
}

accel_status accel_open(accel_device *device, const accel_hooks *hooks, void *memory, size_t memory_bytes,
                        uint64_t bus_address, const void *parameters, size_t parameter_bytes) {
    if (!hooks || !hooks->read_register || !hooks->write_register || !hooks->milliseconds) return ACCEL_MISSING_HOOK;
    if (calls[0].opcode && !hooks->serve_extern) return ACCEL_MISSING_HOOK;
    *device = (accel_device){.hooks = *hooks, .serving = -1};
    accel_status status = take_core(device);
    if (status == ACCEL_OK) status = use_memory(device, memory, memory_bytes, bus_address);
    if (status == ACCEL_OK) status = accel_reset_state(device);
    return status == ACCEL_OK ? accel_load_parameters(device, parameters, parameter_bytes) : status;
}

accel_status accel_load_parameters(accel_device *device, const void *parameters, size_t parameter_bytes) {
    const uint8_t *file = (const uint8_t *)parameters;
    if (!file || parameter_bytes < FOOTER_BYTES) return ACCEL_DAMAGED_PARAMETERS;
    const uint8_t *footer = file + parameter_bytes - FOOTER_BYTES;
    if (memcmp(footer + 16, "NNGP", 4) || little_endian(footer + 20, 4) != checksum(file, parameter_bytes - 4))
        return ACCEL_DAMAGED_PARAMETERS;
    const uint64_t format = little_endian(footer + 12, 4);
    if (format != 1 && format != ACCEL_FILE_VERSION) return ACCEL_UNKNOWN_FORMAT;
    if (little_endian(footer, 4) != ACCEL_WEIGHT_BYTES || little_endian(footer + 4, 4) != ACCEL_DESIGN_HASH ||
        little_endian(footer + 8, 4) != ACCEL_LAYOUT_HASH)
        return ACCEL_WRONG_PARAMETERS;
    if (parameter_bytes < ACCEL_WEIGHT_BYTES + FOOTER_BYTES) return ACCEL_DAMAGED_PARAMETERS;
    const uint8_t *tables = file + ACCEL_WEIGHT_BYTES;
    const uint8_t *graphs = read_tables(tables, (size_t)(footer - tables), format, NULL);
    if (!graphs) return ACCEL_DAMAGED_PARAMETERS;
#ifdef ACCEL_TAIL_FLOATS
    device->has_this_tail = has_this_tail(graphs, footer);
#endif
    read_tables(tables, (size_t)(footer - tables), format, device->memory);
    store_weights(device, file);
    return ACCEL_OK;
}

accel_status accel_relocate(accel_device *device, void *memory, size_t memory_bytes, uint64_t bus_address) {
    const uint8_t *old = device->memory;
    const accel_status status = use_memory(device, memory, memory_bytes, bus_address);
    if (status != ACCEL_OK) return status;
    copy(device->memory + tensors[0].table, old + tensors[0].table, ACCEL_MEMORY_BYTES - tensors[0].table);
    store_weights(device, old + ACCEL_WEIGHTS_ADDRESS);
    return ACCEL_OK;
}

accel_status accel_set_input(accel_device *device, const char *name, const float *values, size_t count) {
    const unsigned n = find(name, 0, ACCEL_INPUTS);
    return n == ACCEL_TENSORS ? ACCEL_NO_SUCH_TENSOR : store_input(device, n, IN_USE(device, n), values, count);
}

accel_status accel_get_output(accel_device *device, const char *name, float *values, size_t count) {
    const unsigned n = find(name, ACCEL_INPUTS, ACCEL_OUTPUTS);
    return n == ACCEL_TENSORS ? ACCEL_NO_SUCH_TENSOR : fetch(device, n, IN_USE(device, n), values, count);
}

#ifdef ACCEL_SEQUENCES
accel_status accel_set_lengths(accel_device *device, const uint32_t *lengths, size_t count) {
    uint64_t total = 0;
    if (count > ACCEL_SEQUENCES) return ACCEL_TOO_MANY;
    for (size_t n = 0; n < count; n++) {
        if (lengths[n] > ACCEL_LONGEST) return ACCEL_TOO_LONG;
        total += lengths[n];
    }
    if (total > ACCEL_CAPACITY) return ACCEL_TOO_MANY;
    for (size_t n = 0; n < ACCEL_SEQUENCES; n++)
        device->starts[n + 1] = device->starts[n] + (n < count ? lengths[n] : 0);
    return ACCEL_OK;
}

accel_status accel_set_sequence(accel_device *device, const char *name, unsigned sequence, const float *values,
                                size_t count) {
    const unsigned n = find(name, 0, ACCEL_INPUTS);
    if (n == ACCEL_TENSORS || sequence >= ACCEL_SEQUENCES) return ACCEL_NO_SUCH_TENSOR;
    return store_input(device, n, sequences(device, n, sequence, sequence + 1), values, count);
}

accel_status accel_get_sequence(accel_device *device, const char *name, unsigned sequence, float *values,
                                size_t count) {
    const unsigned n = find(name, ACCEL_INPUTS, ACCEL_OUTPUTS);
    if (n == ACCEL_TENSORS || sequence >= ACCEL_SEQUENCES) return ACCEL_NO_SUCH_TENSOR;
    return fetch(device, n, sequences(device, n, sequence, sequence + 1), values, count);
}

/* Before each run, so that memory holds them after accel_open and accel_relocate too. */
static void store_lengths(accel_device *device) {
    float lengths[ACCEL_SEQUENCES];
    for (unsigned n = 0; n < ACCEL_SEQUENCES; n++) lengths[n] = (float)(device->starts[n + 1] - device->starts[n]);
    store(device, ACCEL_TENSORS - 1, whole(device, ACCEL_TENSORS - 1), lengths, ACCEL_SEQUENCES);
}
#endif

accel_status accel_get_operand(accel_device *device, unsigned number, float *values, size_t count) {
    if (device->serving < 0) return ACCEL_NO_SUCH_TENSOR;
    const struct call *call = &calls[device->serving];
    if (number >= call->result - call->first_operand) return ACCEL_NO_SUCH_TENSOR;
    return fetch(device, call->first_operand + number, whole(device, call->first_operand + number), values, count);
}

accel_status accel_set_result(accel_device *device, const float *values, size_t count) {
    if (device->serving < 0) return ACCEL_NO_SUCH_TENSOR;
    const unsigned number = calls[device->serving].result;
    return store(device, number, whole(device, number), values, count);
}

/* For a core with no bases, which uses only the first place. */
static void move_tensors(accel_device *device, unsigned first, unsigned count, uint32_t from, uint32_t to) {
    for (const struct tensor *tensor = tensors + first; tensor < tensors + first + count; tensor++) {
        invalidate(device, (struct span){0, tensor->count, tensor->address + from, tensor->bytes});
        copy(device->memory + tensor->address + to, device->memory + tensor->address + from, tensor->bytes);
        flush(device, tensor->address + to, tensor->bytes);
    }
}

static accel_status begin_run(accel_device *device) {
    const accel_status status = device->is_running ? ACCEL_OUT_OF_TURN : take_core(device);
    if (status != ACCEL_OK) return status;
    device->run_at = bases[0].offset ? device->inputs_at : 0;
    if (device->run_at != device->inputs_at) move_tensors(device, 0, ACCEL_INPUTS, device->inputs_at, 0);
    for (const struct base *base = bases; base->offset; base++) put(device, base->offset, base->address + device->run_at);
#ifdef ACCEL_SEQUENCES
    store_lengths(device);
#endif
    put(device, REG_GLOBAL_OFFSET, device->bus_address);
#ifdef ACCEL_PROGRAM_HASH /* another model may have had the engine */
    put(device, REG_PROGRAM_ADDRESS, ACCEL_PROGRAM_ADDRESS);
    put(device, REG_PROGRAM_BYTES, ACCEL_PROGRAM_BYTES);
    put(device, REG_PROGRAM_HASH, ACCEL_PROGRAM_HASH);
#endif
    put(device, REG_INTERRUPT_IER, device->hooks.wait_for_interrupt ? ACCEL_INTERRUPT_CAUSES : 0);
    put(device, REG_START, 1);
    device->is_running = 1;
    return ACCEL_OK;
}

static accel_status end_run(accel_device *device, uint32_t timeout_ms) {
    const int is_ours = device->is_running && get(device, REG_GLOBAL_OFFSET) == device->bus_address;
    device->is_running = 0;
    if (!is_ours) return ACCEL_OUT_OF_TURN;
    device->outputs_at = device->run_at;
    accel_status status = serve_until_idle(device, timeout_ms);
    put(device, REG_INTERRUPT_IER, 0);
    if (status != ACCEL_OK && accel_reset(device) != ACCEL_OK) status = ACCEL_STUCK;
    device->counters.cycles = get(device, REG_CYCLES);
    device->counters.array_cycles = get(device, REG_ARRAY_CYCLES);
    device->counters.bytes_read = get(device, REG_BYTES_READ);
    device->counters.bytes_written = get(device, REG_BYTES_WRITTEN);
    device->error = get(device, REG_ERROR);
    device->error_address = get(device, REG_ERROR_ADDRESS);
    if (status != ACCEL_OK || !device->error) return status;
    if (device->error >= ACCEL_ERROR_CHECKSUM) return ACCEL_BAD_PROGRAM;
    return device->error == ACCEL_ERROR_LENGTH ? ACCEL_BAD_LENGTH : ACCEL_BUS_ERROR;
}

static accel_status run_hardware(accel_device *device, uint32_t timeout_ms) {
    const accel_status status = begin_run(device);
    return status == ACCEL_OK ? end_run(device, timeout_ms) : status;
}

static int has_inputs(const accel_device *device) {
    for (unsigned n = 0; n < ACCEL_INPUTS; n++)
        if (!device->is_set[n] && IN_USE(device, n).count) return 0;
    return 1;
}

static float *kept(const accel_device *device, const struct state *state) {
    return (float *)(void *)(device->memory + state->address);
}

accel_status accel_run(accel_device *device, uint32_t timeout_ms) {
    accel_status status = ACCEL_OK;
    for (const struct state *state = states; state->count && status == ACCEL_OK; state++) {
        status = store(device, state->input, whole(device, state->input), kept(device, state), state->count);
        device->is_set[state->input] = status == ACCEL_OK;
    }
    if (!has_inputs(device)) return ACCEL_INPUT_NOT_SET;
    status = run_hardware(device, timeout_ms);
    for (const struct state *state = states; state->count && status == ACCEL_OK; state++)
        status = fetch(device, state->output, whole(device, state->output), kept(device, state), state->count);
    return status;
}

accel_status accel_reset_state(accel_device *device) {
    device->known = 0;
    for (const struct state *state = states; state->count; state++)
        for (uint32_t n = 0; n < state->count; n++) ((volatile float *)kept(device, state))[n] = 0;
    return ACCEL_OK;
}

accel_status accel_reset(accel_device *device) {
    put(device, REG_RESET, 1);
    device->is_running = 0;
    for (const uint32_t start = now(device);;) {
        const uint32_t elapsed = now(device) - start;
        if (!get(device, REG_RESET) && !get(device, REG_BUSY)) break;
        if (elapsed > RESET_MS) return ACCEL_STUCK;
    }
    put(device, REG_GLOBAL_OFFSET, 0); /* which tells whoever started the run that it is lost */
    return ACCEL_OK;
}

const char *accel_message(accel_status status) {
    switch (status) {
    case ACCEL_OK: return "no error";
    case ACCEL_MISSING_HOOK: return "a hook is NULL; give the registers, the clock, and serve_extern for any extern";
    case ACCEL_BAD_MEMORY: return "the memory is too small, misaligned or out of the core's reach; see the header";
    case ACCEL_WRONG_BITSTREAM: return "the bitstream is from another build; check the core's address, or load it anew";
    case ACCEL_DAMAGED_PARAMETERS: return "the parameter file is damaged; copy parameters.bin again";
    case ACCEL_UNKNOWN_FORMAT: return "the parameter file has another format; use its bundle's driver";
    case ACCEL_WRONG_PARAMETERS: return "the parameter file is from another build; use the same shapes and options";
    case ACCEL_NO_SUCH_TENSOR: return "there is no such tensor; the header lists them";
    case ACCEL_WRONG_COUNT: return "the count is not the tensor's; the header has it";
    case ACCEL_NOT_A_NUMBER: return "a value is NaN; remove it";
    case ACCEL_TIMEOUT: return "the core took too long, and is now reset; raise the timeout, or check its memory port";
    case ACCEL_STUCK: return "the core does not reset, as memory never answers it; load the bitstream again";
    case ACCEL_BUS_ERROR: return "memory answered with an error at error_address; check that the core can reach it";
    case ACCEL_EXTERN_FAILED: return "serve_extern did not return 0, so the core is now reset";
    case ACCEL_UNEXPECTED_EXTERN: return "the core shows an opcode out of turn; let only one program use it";
    case ACCEL_TOO_LONG: return "a sequence is longer than the design takes; cut it";
    case ACCEL_TOO_MANY: return "the batch has more sequences or tokens than the design holds; split it";
    case ACCEL_BAD_LENGTH: return "the core read a bad length; check the flush hook, and who else uses the memory";
    case ACCEL_OUT_OF_RANGE:
        return "an input is far from its calibrated range, probably as it is in other units or scaled another way; "
               "the device's misfit has its name and both ranges. Prepare it as the calibration data was, or set "
               "allow_out_of_range";
    case ACCEL_INPUT_NOT_SET: return "an input was refused, or not set since the parameters or memory changed; set it";
    case ACCEL_BAD_PROGRAM: return "the engine stopped a damaged program; load the parameters again, in their own memory";
    case ACCEL_CACHE_FULL: return "the cache is full; ask for fewer tokens, or build with a larger --context";
    case ACCEL_NO_SUCH_TOKEN: return "a token is outside the model's vocabulary; use its own tokenizer";
    case ACCEL_OUT_OF_TURN: return "a run is under way, or was aborted or never started; call wait once after each start";
    case ACCEL_NOT_PIXELS: return "that input takes no pixels; build with --white, --mean or --std, or call set_input";
    case ACCEL_OTHER_TAIL: return "the parameter file has another tail than this driver; use its bundle's driver";
    }
    return "not a status of this driver";
}
