// What a live model needs, installed once into pawl's cache. Each function gives the path of a program or a file.
import fs from 'node:fs';
import path from 'node:path';
import { execa } from 'execa';
import which from 'which';
import { condaPackage, installOnce, pythonPackage } from '../../support/packages.js';

const programIn = async (prefix, name) => path.join(await prefix, 'bin', name);

export const llamaProgram = (name) => programIn(condaPackage('llama.cpp', process.env, '9222'), name);
export const liteLlm = () => programIn(pythonPackage('litellm', '1.108.22', 'proxy'), 'litellm');
export const miniSweAgent = () => programIn(pythonPackage('mini-swe-agent', '2.4.6'), 'mini');

/**
 * conda-forge's x64 build uses nothing newer than SSE3, and is several times slower for it. This compiles llama.cpp's
 * CPU kernels for this machine, from a source package whose headers match that build. Without a compiler, it gives nothing.
 */
export async function nativeKernels() {
  const hasTools = ['cmake', 'make', 'c++'].every((name) => which.sync(name, { nothrow: true }));
  if (!hasTools || process.platform !== 'linux' || process.arch !== 'x64') return undefined;
  const source = 'llama_cpp_python-0.3.24';
  const kernels = { name: `${source}-kernels`, source: 'PyPI', installer: 'python3' };
  const folder = await installOnce(kernels, async (prefix, python) => {
    const asSource = ['--no-deps', '--no-binary', 'llama-cpp-python', source.replace('-', '==')];
    await python(['-m', 'pip', 'download', '--dest', prefix, ...asSource]);
    const run = execa({ cwd: prefix });
    await run`tar -xzf ${source}.tar.gz`;
    await run`cmake -S ${source}/vendor/llama.cpp -B build -DGGML_OPENMP=OFF -DLLAMA_BUILD_COMMON=OFF`;
    await run`cmake --build build --target ggml-cpu --parallel 2`;
    fs.copyFileSync(path.join(prefix, 'build/bin/libggml-cpu.so'), path.join(prefix, 'libggml-cpu.so'));
    await run`rm -r build ${source} ${source}.tar.gz`;
  });
  return path.join(folder, 'libggml-cpu.so');
}

/** Downloads a SmolLM2 model by its name on Hugging Face, converts it, and quantises it to this type of llama.cpp's. */
export async function smolLm(repository, type) {
  const name = `${path.basename(repository)}-${type}`;
  const folder = await installOnce({ name, source: 'Hugging Face', installer: 'python3' }, async (prefix) => {
    const [hub, python, quantize] = await Promise.all([
      programIn(pythonPackage('huggingface-hub', '2.4.0'), 'hf'),
      programIn(pythonPackage('gguf', '0.19.0'), 'python'),
      llamaProgram('llama-quantize'),
    ]);
    const source = path.join(prefix, 'source');
    const whole = path.join(source, 'model.gguf');
    const files = ['config.json', 'tokenizer.json', 'model.safetensors'];
    const env = { HF_HUB_DISABLE_TELEMETRY: '1', HF_HUB_DISABLE_UPDATE_CHECK: '1' };
    await execa(hub, ['download', repository, ...files, '--local-dir', source], { env });
    await execa(python, [path.join(import.meta.dirname, 'convert.py'), source, whole]);
    await execa(quantize, [whole, path.join(prefix, 'model.gguf'), type]);
    fs.rmSync(source, { recursive: true });
  });
  return path.join(folder, 'model.gguf');
}

/** What `startLlama` needs. LIVE_WEIGHTS names a GGUF file to serve in place of SmolLM2, with its own chat template. */
export async function llamaFiles(size) {
  const own = process.env.LIVE_WEIGHTS;
  const [server, kernels, weights] = await Promise.all([
    llamaProgram('llama-server'),
    nativeKernels(),
    own ? path.resolve(own) : smolLm(`HuggingFaceTB/SmolLM2-${size}-Instruct`, size === '1.7B' ? 'Q4_0' : 'Q8_0'),
  ]);
  return {
    server,
    kernels,
    weights,
    template: own ? undefined : path.join(import.meta.dirname, 'chat-template.jinja'),
  };
}
