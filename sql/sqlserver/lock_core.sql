DECLARE @granted INT;
EXEC @granted = sp_getapplock @Resource = '{{ contract.tables.core }}', @LockMode = 'Exclusive',
    @LockOwner = 'Transaction', @LockTimeout = -1;
IF @granted < 0 THROW 51000, 'The lock on {{ contract.tables.core }} was not granted.', 1;
