//! A stopped thread's registers: all that differs between the architectures.

use std::io;

use super::tracee::Tracee;

/// Code may keep data this far below its stack pointer.
const RED_ZONE: u64 = 128;

#[derive(Clone, Copy)]
pub(super) struct Registers(libc::user_regs_struct);

impl Registers {
    pub(super) fn of(tracee: Tracee) -> io::Result<Self> {
        // SAFETY: the structure holds only integers, so all zeros is a valid value.
        let mut registers = Self(unsafe { std::mem::zeroed() });
        // SAFETY: any bytes make a valid structure of integers.
        unsafe { tracee.exchange(libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut registers.0) }?;
        Ok(registers)
    }

    /// The address below which the thread's stack is unused, until a signal handler runs.
    pub(super) fn free_stack(&self) -> u64 {
        self.stack() - RED_ZONE
    }

    pub(super) fn give_to(mut self, tracee: Tracee) -> io::Result<()> {
        // SAFETY: this request only reads the value.
        unsafe { tracee.exchange(libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut self.0) }
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub(super) fn argument(&mut self, position: usize) -> &mut u64 {
        let libc::user_regs_struct { rdi, rsi, rdx, r10, r8, r9, .. } = &mut self.0;
        [rdi, rsi, rdx, r10, r8, r9].into_iter().nth(position).expect("a call has six arguments")
    }

    pub(super) fn result(&mut self) -> &mut u64 {
        &mut self.0.rax
    }

    fn stack(&self) -> u64 {
        self.0.rsp
    }

    /// Keeps the kernel from making the call that the thread has entered.
    pub(super) fn skip_call(&mut self, _: Tracee) -> io::Result<()> {
        self.0.orig_rax = u64::MAX;
        Ok(())
    }

    /// Given the registers at the start of a system call, returns registers that make the thread repeat the call.
    pub(super) fn repeating(mut self) -> Self {
        (self.0.rax, self.0.rip) = (self.0.orig_rax, self.0.rip - 2);
        self
    }

    /// Makes the kernel restart a call that failed with `EINTR`, unless a signal handler runs. This is needed because
    /// even an ignored signal wakes a traced thread.
    pub(super) fn forgive_interruption(mut self, tracee: Tracee) -> io::Result<()> {
        const ERESTARTNOHAND: i64 = 514;
        let call = self.0.orig_rax.cast_signed();
        let result = self.0.rax.cast_signed();
        // `close` releases its descriptor even when it returns `EINTR`, so it must not be repeated.
        if call < 0 || call == libc::SYS_close || result != -i64::from(libc::EINTR) {
            return Ok(());
        }
        self.0.rax = (-ERESTARTNOHAND).cast_unsigned();
        self.give_to(tracee)
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub(super) fn argument(&mut self, position: usize) -> &mut u64 {
        &mut self.0.regs[position]
    }

    pub(super) fn result(&mut self) -> &mut u64 {
        &mut self.0.regs[0]
    }

    fn stack(&self) -> u64 {
        self.0.sp
    }

    /// Keeps the kernel from making the call that the thread has entered.
    pub(super) fn skip_call(&mut self, tracee: Tracee) -> io::Result<()> {
        const NT_ARM_SYSTEM_CALL: libc::c_int = 0x404;
        // SAFETY: this request only reads the value.
        unsafe { tracee.exchange(libc::PTRACE_SETREGSET as _, NT_ARM_SYSTEM_CALL, &mut -1_i32) }
    }

    /// Given the registers at the start of a system call, returns registers that make the thread repeat the call.
    pub(super) fn repeating(mut self) -> Self {
        self.0.pc -= 4;
        self
    }

    /// Does nothing. On aarch64 an interrupted call cannot be repeated, as its result overwrites its first argument.
    pub(super) fn forgive_interruption(self, _: Tracee) -> io::Result<()> {
        Ok(())
    }
}
