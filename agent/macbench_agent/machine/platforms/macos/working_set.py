"""A program that prints how many bytes Metal recommends that the GPU use at most.

That depends on the Mac's memory, on the release of macOS, and on `sysctl iogpu.wired_limit_mb`.
"""

import ctypes


def main() -> None:
    # Apple's documentation: without Core Graphics, a command-line program gets no default device.
    ctypes.CDLL("/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics")
    metal = ctypes.CDLL("/System/Library/Frameworks/Metal.framework/Metal")
    objc = ctypes.CDLL("/usr/lib/libobjc.A.dylib")
    metal.MTLCreateSystemDefaultDevice.restype = ctypes.c_void_p
    objc.sel_registerName.restype = ctypes.c_void_p
    objc.objc_msgSend.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
    objc.objc_msgSend.restype = ctypes.c_uint64
    # With no device, the message goes to nil, which answers zero.
    device = metal.MTLCreateSystemDefaultDevice()
    print(objc.objc_msgSend(device, objc.sel_registerName(b"recommendedMaxWorkingSetSize")))


if __name__ == "__main__":
    main()
