/* A decoder of one sequence, whose pages lie in order. These are its tensors: */
enum { TOKENS, POSITIONS, SLOTS, LENGTHS, KNOWN, PAGE_TABLE, LOGITS };

static void set_integer(accel_device *device, unsigned number, uint32_t place, uint32_t value) {
    volatile uint8_t *data = device->memory + tensors[number].address + first_bit(&tensors[number], place) / 8;
    for (int n = 0; n < 4; n++) data[n] = (uint8_t)(value >> 8 * n);
}

/* The row of the latest token. */
static struct span latest_logits(const accel_device *device) {
    const uint32_t row = device->latest_row, bytes = tensors[LOGITS].bytes / ACCEL_CHUNK;
    return (struct span){row * tensors[LOGITS].row, tensors[LOGITS].row, tensors[LOGITS].address + row * bytes, bytes};
}

static accel_status feed_chunk(accel_device *device, const uint32_t *tokens, size_t left, uint32_t timeout_ms) {
    const uint32_t count = left < ACCEL_CHUNK ? (uint32_t)left : ACCEL_CHUNK, sequences = tensors[LENGTHS].count;
    for (uint32_t n = 0; n < ACCEL_CHUNK; n++) {
        const uint32_t position = n < count ? device->known + n : 0;
        set_integer(device, TOKENS, n, n < count ? tokens[n] : 0);
        set_integer(device, POSITIONS, n, position);
        set_integer(device, SLOTS, n, position);
    }
    for (uint32_t n = 0; n < sequences; n++) {
        set_integer(device, LENGTHS, n, n ? 0 : count);
        set_integer(device, KNOWN, n, n ? 0 : device->known + count);
    }
    set_integer(device, KNOWN, sequences, count == left); /* only the last run needs logits */
    for (uint32_t n = 0; n < tensors[PAGE_TABLE].count; n++)
        set_integer(device, PAGE_TABLE, n, n < tensors[PAGE_TABLE].count / sequences ? n : 0);
    for (unsigned n = 0; n < ACCEL_INPUTS; n++) flush(device, tensors[n].address, tensors[n].bytes);
    const accel_status status = run_hardware(device, timeout_ms);
    device->known = status == ACCEL_OK ? device->known + count : 0;
    device->latest_row = count - 1;
    return status;
}

accel_status accel_feed(accel_device *device, const uint32_t *tokens, size_t count, uint32_t timeout_ms) {
    accel_status status = count > ACCEL_CONTEXT - device->known ? ACCEL_CACHE_FULL : ACCEL_OK;
    for (size_t n = 0; n < count && status == ACCEL_OK; n++)
        if (tokens[n] >= ACCEL_VOCABULARY) status = ACCEL_NO_SUCH_TOKEN;
    for (size_t n = 0; n < count && status == ACCEL_OK; n += ACCEL_CHUNK)
        status = feed_chunk(device, tokens + n, count - n, timeout_ms);
    return status;
}

accel_status accel_get_logits(accel_device *device, float *values, size_t count) {
    return device->known ? fetch(device, LOGITS, latest_logits(device), values, count) : ACCEL_INPUT_NOT_SET;
}

/* All logits share one grid, so the integers decide. */
accel_status accel_likeliest(accel_device *device, uint32_t *token) {
    if (!device->known) return ACCEL_INPUT_NOT_SET;
    const struct span span = latest_logits(device);
    int64_t best = INT64_MIN;
    invalidate(device, span);
    for (uint32_t n = 0; n < span.count; n++) {
        const int64_t logit = integer_at(device, &tensors[LOGITS], span.first + n);
        if (logit > best) best = logit, *token = n;
    }
    return ACCEL_OK;
}

accel_status accel_generate(accel_device *device, const uint32_t *prompt, size_t prompt_count, uint32_t *tokens,
                            size_t count, uint32_t timeout_ms) {
    if (prompt_count > ACCEL_CONTEXT || count > ACCEL_CONTEXT + 1 - prompt_count) return ACCEL_CACHE_FULL;
    accel_status status = ACCEL_OK;
    accel_reset_state(device);
    for (size_t n = 0; n < count && status == ACCEL_OK; n++) {
        status = accel_feed(device, n ? &tokens[n - 1] : prompt, n ? 1 : prompt_count, timeout_ms);
        if (status == ACCEL_OK) status = accel_likeliest(device, &tokens[n]);
    }
    return status;
}
