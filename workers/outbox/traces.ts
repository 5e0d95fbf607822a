// Exports a turn's spans with OpenTelemetry's SDK. Only a worker that has a collector loads this file.

import { createHash } from 'node:crypto';
import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace, type Context } from '@opentelemetry/api';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, type ReadableSpan, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import type { Client } from '@temporalio/client';
import type { Ledger, TraceRequest } from '../../ledger/index.ts';
import type { Collector } from './receivers.ts';
import { deliverySpan, spansOfTurn, type SpanTree } from './spans.ts';
import { traceparentOfWorkflow } from './traceparent.ts';
import type { Transport } from './transport.ts';

/** Well within the 4 MB that a collector takes by default. */
const SPANS_A_REQUEST = 2000;

export async function traceTransport(collector: Collector, ledger: Ledger, temporal?: Client): Promise<Transport> {
  const exporter = await createExporter(collector);
  const record = createRecorder();
  return {
    async send({ turnId, body }, signal) {
      const turn = await ledger.turn(turnId ?? '');
      const tree = turn && (await spansOfTurn(ledger, turn));
      // It was pruned meanwhile.
      if (!tree) return;
      const traceparent = turn.traceparent ?? (temporal && (await traceparentOfWorkflow(temporal, turn.id)));
      const { lateDelivery: late } = JSON.parse(body) as TraceRequest;
      // A late delivery needs the turn's span, which ends last, as its parent. That one was exported before.
      const spans = late
        ? record({ ...tree, children: [deliverySpan(late.from, late.to)] }, traceparent).slice(0, -1)
        : record(tree, traceparent);
      while (spans.length && !signal.aborted) await exportSpans(exporter, spans.splice(0, SPANS_A_REQUEST));
    },
    // Shutting down waits for a collector that hangs, and nothing is buffered here.
    close: async () => void exporter.shutdown().catch(() => {}),
  };
}

async function createExporter({ protocol, url, headers }: Collector): Promise<SpanExporter> {
  switch (protocol) {
    case 'http/protobuf':
      return new (await import('@opentelemetry/exporter-trace-otlp-proto')).OTLPTraceExporter({ url, headers });
    case 'http/json':
      return new (await import('@opentelemetry/exporter-trace-otlp-http')).OTLPTraceExporter({ url, headers });
    case 'grpc':
      // It reads its headers from the process's variables.
      return new (await import('@opentelemetry/exporter-trace-otlp-grpc')).OTLPTraceExporter({ url });
  }
}

const exportSpans = (exporter: SpanExporter, spans: ReadableSpan[]) =>
  new Promise<void>((resolve, reject) =>
    exporter.export(spans, ({ code, error }) => (code ? reject(error ?? new Error('the export failed')) : resolve())),
  );

/** Returns a function that plays a tree through the SDK, which samples it. Ids come from keys, so a resend has the same. */
function createRecorder(): (tree: SpanTree, traceparent: string | undefined) => ReadableSpan[] {
  const ended: ReadableSpan[] = [];
  let digest = '';
  const nothing = async () => {};
  const tracer = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'pawl' }))
      .merge(detectResources({ detectors: [envDetector] })),
    idGenerator: { generateTraceId: () => digest.slice(0, 32), generateSpanId: () => digest.slice(32, 48) },
    spanProcessors: [{ onStart() {}, onEnd: (span) => ended.push(span), forceFlush: nothing, shutdown: nothing }],
  }).getTracer('pawl');

  function play(
    { key, name, from, to, attributes, events = [], children = [] }: SpanTree,
    path: string,
    parent: Context,
  ) {
    digest = createHash('sha256').update(`${path}/${key}`).digest('hex');
    const kind = attributes['gen_ai.operation.name'] === 'chat' ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const span = tracer.startSpan(name, { kind, attributes, startTime: new Date(from) }, parent);
    for (const event of events) span.addEvent(event.name, event.attributes, new Date(event.at));
    if (attributes['error.type']) span.setStatus({ code: SpanStatusCode.ERROR });
    for (const child of children) play(child, `${path}/${key}`, trace.setSpan(parent, span));
    span.end(new Date(to));
  }

  return (tree, traceparent) => (play(tree, '', contextOf(traceparent)), ended.splice(0));
}

function contextOf(traceparent = ''): Context {
  const [, traceId, spanId, flags] = /^[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})/.exec(traceparent) ?? [];
  if (!traceId || !spanId || !flags) return ROOT_CONTEXT;
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true });
}
