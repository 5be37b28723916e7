/* The header describes the interface. */
#include "accel_driver.h"

#include <string.h>

/* Nested loops visit the elements in the model's order. A stride counts stored elements, without padding. */
struct loop {
    uint32_t size, stride;
};

/* The table has the inputs, the outputs, and then each extern's operands and result, or a ragged design's lengths. */
struct tensor {
    const char *name;
    uint32_t count, address, bytes, bits, stored_bits, row, padded_row;
    int is_signed, loop_count;
    const struct loop *loops;
};

/* Elements in the model's order, and the bytes that hold them. */
struct span {
    uint32_t first, count, address, bytes;
};

struct call {
    uint32_t opcode;
    unsigned first_operand, result;
};

/* The build puts the design here. */

enum { FOOTER_BYTES = 24, GRID_BYTES = 16, RESET_MS = 1000 };

/* The parameter file holds IEEE doubles, which some small processors lack. */
typedef char double_has_64_bits[sizeof(double) == 8 ? 1 : -1];

static uint32_t get(const accel_device *device, uint32_t offset) {
    return device->hooks.read_register(device->hooks.context, offset);
}

static void put(const accel_device *device, uint32_t offset, uint32_t value) {
    device->hooks.write_register(device->hooks.context, offset, value);
}

static uint32_t now(const accel_device *device) { return device->hooks.milliseconds(device->hooks.context); }

static void flush(const accel_device *device, uint32_t address, size_t bytes) {
    if (device->hooks.flush) device->hooks.flush(device->hooks.context, device->memory + address, bytes);
}

static uint64_t little_endian(const uint8_t *data, unsigned bytes) {
    uint64_t value = 0;
    while (bytes--) value = value << 8 | data[bytes];
    return value;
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

/* Where the model's element `index` begins, in bits from the tensor's start. */
static uint64_t first_bit(const struct tensor *tensor, uint32_t index) {
    uint32_t stored = 0;
    for (int n = tensor->loop_count - 1; n >= 0; n--) {
        stored += index % tensor->loops[n].size * tensor->loops[n].stride;
        index /= tensor->loops[n].size;
    }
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

static struct span whole(unsigned number) {
    return (struct span){0, tensors[number].count, tensors[number].address, tensors[number].bytes};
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
#define IN_USE(device, number) whole(number)
#endif

/* Its number among the `count` tensors from `first`, or ACCEL_TENSORS. */
static unsigned find(const char *name, unsigned first, unsigned count) {
    for (unsigned n = first; n < first + count; n++)
        if (!strcmp(name, tensors[n].name)) return n;
    return ACCEL_TENSORS;
}

static accel_status store(accel_device *device, unsigned number, struct span span, const float *values, size_t count) {
    const struct tensor *tensor = &tensors[number];
    uint8_t *data = device->memory + tensor->address, *start = device->memory + span.address;
    if (count != span.count) return ACCEL_WRONG_COUNT;
    for (uint32_t n = 0; n < count; n++)
        if (values[n] != values[n]) return ACCEL_NOT_A_NUMBER;
    /* Uncached memory can fault on the unaligned accesses that memset may make. */
    for (volatile uint8_t *byte = start; byte < start + span.bytes; byte++) *byte = 0;
    for (uint32_t n = 0; n < count; n++) {
        const uint64_t bit = first_bit(tensor, span.first + n);
        const double steps = (double)values[n] / device->grids[number].scale;
        uint64_t code = (uint64_t)quantize(tensor, steps, device->grids[number].zero_point);
        code = (code & UINT64_MAX >> (64 - tensor->stored_bits)) << bit % 8;
        for (uint8_t *byte = data + bit / 8; code; code >>= 8) *byte++ |= (uint8_t)code;
    }
    if (count) flush(device, span.address, span.bytes);
    return ACCEL_OK;
}

static accel_status fetch(accel_device *device, unsigned number, struct span span, float *values, size_t count) {
    const struct tensor *tensor = &tensors[number];
    const uint64_t mask = UINT64_MAX >> (64 - tensor->bits);
    uint8_t *data = device->memory + tensor->address;
    if (count != span.count) return ACCEL_WRONG_COUNT;
    if (count && device->hooks.invalidate)
        device->hooks.invalidate(device->hooks.context, device->memory + span.address, span.bytes);
    for (uint32_t n = 0; n < count; n++) {
        const uint64_t bit = first_bit(tensor, span.first + n);
        const uint64_t code = little_endian(data + bit / 8, (tensor->stored_bits + 7) / 8) >> bit % 8 & mask;
        const int64_t integer = tensor->is_signed && code > mask / 2 ? -(int64_t)(mask - code) - 1 : (int64_t)code;
        values[n] = (float)((double)(integer - device->grids[number].zero_point) * device->grids[number].scale);
    }
    return ACCEL_OK;
}

static void store_weights(accel_device *device, const volatile uint8_t *weights) {
    volatile uint8_t *target = device->memory + ACCEL_WEIGHTS_ADDRESS;
    for (size_t left = ACCEL_WEIGHT_BYTES; left; left--) *target++ = *weights++;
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
    return status == ACCEL_OK ? accel_load_parameters(device, parameters, parameter_bytes) : status;
}

accel_status accel_load_parameters(accel_device *device, const void *parameters, size_t parameter_bytes) {
    const uint8_t *file = (const uint8_t *)parameters;
    if (!file || parameter_bytes < FOOTER_BYTES) return ACCEL_DAMAGED_PARAMETERS;
    const uint8_t *footer = file + parameter_bytes - FOOTER_BYTES;
    if (memcmp(footer + 16, "NNGP", 4) || little_endian(footer + 20, 4) != checksum(file, parameter_bytes - 4))
        return ACCEL_DAMAGED_PARAMETERS;
    if (little_endian(footer + 12, 4) != ACCEL_FILE_VERSION) return ACCEL_UNKNOWN_FORMAT;
    if (little_endian(footer, 4) != ACCEL_WEIGHT_BYTES || little_endian(footer + 4, 4) != ACCEL_DESIGN_HASH ||
        little_endian(footer + 8, 4) != ACCEL_LAYOUT_HASH)
        return ACCEL_WRONG_PARAMETERS;
    if (parameter_bytes < ACCEL_WEIGHT_BYTES + ACCEL_TENSORS * GRID_BYTES + FOOTER_BYTES)
        return ACCEL_DAMAGED_PARAMETERS;
    for (unsigned n = 0; n < ACCEL_TENSORS; n++) {
        const uint8_t *grid = file + ACCEL_WEIGHT_BYTES + n * GRID_BYTES;
        const uint64_t scale = little_endian(grid, 8), zero_point = little_endian(grid + 8, 8);
        memcpy(&device->grids[n].scale, &scale, 8);
        memcpy(&device->grids[n].zero_point, &zero_point, 8);
    }
    store_weights(device, file);
    return ACCEL_OK;
}

accel_status accel_relocate(accel_device *device, void *memory, size_t memory_bytes, uint64_t bus_address) {
    const uint8_t *weights = device->memory + ACCEL_WEIGHTS_ADDRESS;
    const accel_status status = use_memory(device, memory, memory_bytes, bus_address);
    if (status == ACCEL_OK) store_weights(device, weights);
    return status;
}

accel_status accel_set_input(accel_device *device, const char *name, const float *values, size_t count) {
    const unsigned n = find(name, 0, ACCEL_INPUTS);
    return n == ACCEL_TENSORS ? ACCEL_NO_SUCH_TENSOR : store(device, n, IN_USE(device, n), values, count);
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
    return store(device, n, sequences(device, n, sequence, sequence + 1), values, count);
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
    store(device, ACCEL_TENSORS - 1, whole(ACCEL_TENSORS - 1), lengths, ACCEL_SEQUENCES);
}
#endif

accel_status accel_get_operand(accel_device *device, unsigned number, float *values, size_t count) {
    if (device->serving < 0) return ACCEL_NO_SUCH_TENSOR;
    const struct call *call = &calls[device->serving];
    if (number >= call->result - call->first_operand) return ACCEL_NO_SUCH_TENSOR;
    return fetch(device, call->first_operand + number, whole(call->first_operand + number), values, count);
}

accel_status accel_set_result(accel_device *device, const float *values, size_t count) {
    if (device->serving < 0) return ACCEL_NO_SUCH_TENSOR;
    return store(device, calls[device->serving].result, whole(calls[device->serving].result), values, count);
}

accel_status accel_run(accel_device *device, uint32_t timeout_ms) {
    accel_status status = take_core(device);
    if (status != ACCEL_OK) return status;
#ifdef ACCEL_SEQUENCES
    store_lengths(device);
#endif
    put(device, REG_GLOBAL_OFFSET, device->bus_address);
    put(device, REG_INTERRUPT_IER, device->hooks.wait_for_interrupt ? ACCEL_INTERRUPT_CAUSES : 0);
    put(device, REG_START, 1);
    status = serve_until_idle(device, timeout_ms);
    put(device, REG_INTERRUPT_IER, 0);
    if (status != ACCEL_OK && accel_reset(device) != ACCEL_OK) status = ACCEL_STUCK;
    device->counters.cycles = get(device, REG_CYCLES);
    device->counters.array_cycles = get(device, REG_ARRAY_CYCLES);
    device->counters.bytes_read = get(device, REG_BYTES_READ);
    device->counters.bytes_written = get(device, REG_BYTES_WRITTEN);
    device->error = get(device, REG_ERROR);
    device->error_address = get(device, REG_ERROR_ADDRESS);
    if (status != ACCEL_OK || !device->error) return status;
    return device->error == ACCEL_ERROR_LENGTH ? ACCEL_BAD_LENGTH : ACCEL_BUS_ERROR;
}

accel_status accel_reset(accel_device *device) {
    put(device, REG_RESET, 1);
    for (const uint32_t start = now(device);;) {
        const uint32_t elapsed = now(device) - start;
        if (!get(device, REG_RESET) && !get(device, REG_BUSY)) return ACCEL_OK;
        if (elapsed > RESET_MS) return ACCEL_STUCK;
    }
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
    }
    return "not a status of this driver";
}
