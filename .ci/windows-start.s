# Stands in for Microsoft's msvcrt.lib, which no registry has: the least that a Rust program needs to start.
# All else comes from ucrtbase.dll, through MinGW's import library.
    .section .drectve, "yn"
    .ascii " /defaultlib:ucrtbase.lib"

    .text
    .globl mainCRTStartup, _DllMainCRTStartup, __chkstk, ___chkstk_ms
# Rust asks the system for its arguments, so `main` gets none.
mainCRTStartup:
    sub rsp, 40
    call run_initializers
    xor ecx, ecx
    xor edx, edx
    call main_if_any
    mov ecx, eax
    call exit

_DllMainCRTStartup:
    sub rsp, 40
    # 1 is DLL_PROCESS_ATTACH.
    cmp edx, 1
    jne 2f
    call run_initializers
2:  mov eax, 1
    add rsp, 40
    ret

run_initializers:
    push rbx
    sub rsp, 32
    lea rbx, [rip + before_initializers]
2:  add rbx, 8
    lea rax, [rip + after_initializers]
    cmp rbx, rax
    je 3f
    mov rax, [rbx]
    # The linker may pad the list.
    test rax, rax
    jz 2b
    call rax
    jmp 2b
3:  add rsp, 32
    pop rbx
    ret

# Touches each page of a frame of rax bytes, from the top, and changes no register. MinGW has the second name.
__chkstk:
___chkstk_ms:
    push rcx
    mov rcx, rsp
    push rax
2:  sub rcx, 4096
    test [rcx], rcx
    sub rax, 4096
    ja 2b
    pop rax
    pop rcx
    ret

# A library has no `main`.
    .weak main
main_if_any:
    jmp main

# The linker sorts sections by what follows the dollar, so these enclose those of the program.
    .section .CRT$XCA, "dr"
    .balign 8
before_initializers: .quad 0
    .section .CRT$XCZ, "dr"
    .balign 8
after_initializers: .quad 0
    .section .CRT$XLA, "dr"
    .balign 8
before_tls_callbacks: .quad 0
    .section .CRT$XLZ, "dr"
    .balign 8
    .quad 0
    .section .tls, "dw"
tls_start: .byte 0
    .section .tls$ZZZ, "dw"
tls_end: .byte 0

    .data
    .globl _tls_used, _tls_index, _fltused, "??_7type_info@@6B@"
    .balign 8
# An IMAGE_TLS_DIRECTORY64.
_tls_used: .quad tls_start, tls_end, _tls_index, before_tls_callbacks + 8, 0
# A panic is thrown as a C++ exception, whose type points to this table. Only the type's name is ever read.
"??_7type_info@@6B@": .quad 0
_tls_index: .long 0
_fltused: .long 0
