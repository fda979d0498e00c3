// Compiles the HLSL on standard input as wgpu's DirectX 12 backend does, and prints FXC's messages.
// Usage: fxc.exe PATH_OF_D3DCOMPILER_47_DLL. It exits with 1 if FXC refuses the shader.
#define COBJMACROS
#define WIN32_LEAN_AND_MEAN
#include <d3dcompiler.h>
#include <stdio.h>

static char source[1 << 24];

int main(int count, char **arguments) {
  HMODULE library = count == 2 ? LoadLibraryA(arguments[1]) : NULL;
  pD3DCompile compile = library ? (pD3DCompile)GetProcAddress(library, "D3DCompile") : NULL;
  if (!compile) {
    puts("error: cannot load FXC");
    return 2;
  }
  size_t length = fread(source, 1, sizeof source, stdin);
  ID3DBlob *code = NULL, *messages = NULL;
  HRESULT result = compile(source, length, "hlsl", NULL, NULL, "main", "cs_5_1",
                           D3DCOMPILE_ENABLE_STRICTNESS, 0, &code, &messages);
  if (messages) puts(ID3D10Blob_GetBufferPointer(messages));
  return FAILED(result);
}
